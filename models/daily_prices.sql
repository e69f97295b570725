{{ config(materialized='incremental', partition_by='trading_date') }}

-- A new or corrected file recomputes only its own days.
select
    trading_date,
    strftime(trading_date, '%Y%m%d')::integer as date_key,
    {{ lookup('grid_point', ref('grid_points'), 'grid_point', returning='scd_id', as_of='trading_date') }} as grid_point_id,
    round(avg(price), 2) as mean_price,
    sum(readings)::bigint as readings
from {{ ref('period_prices') }}
group by trading_date, grid_point
