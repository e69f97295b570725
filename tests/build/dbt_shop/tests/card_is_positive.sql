select * from {{ ref('takings') }} where card < 0
