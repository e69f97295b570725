{{ config(materialized='scd2', unique_key='grid_point', updated_at='trading_date') }}

-- A grid point gets a new version on the first day that it is reported in another island or area.
select grid_point, arg_max(island, (runtime, area)) as island, arg_max(area, (runtime, area)) as area, trading_date
from {{ ref('five_min_prices') }}
group by all
