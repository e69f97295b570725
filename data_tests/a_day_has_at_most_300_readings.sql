-- Twelve an hour, on the 25-hour day when the clocks go back.
select * from {{ ref('daily_prices') }} where readings > 300
