{{ config(materialized='table', unique_key=['grid_point', 'trading_date']) }}

select
    grid_point,
    island,
    trading_date,
    round(avg(price), 2) as mean_price,
    round(min(price), 2) as lowest_price,
    round(max(price), 2) as highest_price,
    arg_max(trading_period, price) as dearest_period,
    count(*) filter (price > {{ var('spike_price', 200) }}) as spike_periods
from {{ ref('period_prices') }}
group by all
