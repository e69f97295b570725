{{ config(alias='daily_takings', post_hook="insert into main.trail select '{{ this.name }}', count(*) from {{ this }}") }}
with payments as (select * from {{ ref('stg_payments') }})
select placed
{%- for kind in var('kinds') %},
    sum(amount) filter (kind = '{{ kind }}') as {{ kind }}
{%- endfor %}
from payments
group by all
