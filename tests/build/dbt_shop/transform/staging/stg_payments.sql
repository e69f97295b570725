with paid as (select * from {{ ref('stg_orders') }}) select * from paid where amount > 1
