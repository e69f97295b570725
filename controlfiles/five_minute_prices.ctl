# Five-minute spot prices, in dollars per MWh. A day has 48 half-hour trading
# periods, or 46 and 50 on the days when the clocks change.
#
# name          nullable  rules
grid_point      N         varchar(8)
trading_date    N         date(%d/%m/%Y)
trading_period  N         integer;range(1,50)
market_time     N         qr/^([01]?\d|2[0-3])(:[0-5]\d){1,2}$/
price           N         float;range(0,)
island          N         varchar(2)
area            N         varchar(2)
market_flag     N         varchar(1)
runtime         N         date(%d/%m/%Y %H:%M:%S)
