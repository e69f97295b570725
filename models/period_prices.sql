-- The price of each half-hour trading period: the mean of its five-minute prices.
select grid_point, island, trading_date, trading_period, avg(price) as price, count(*) as readings
from {{ ref('five_min_prices') }}
group by all
