"""Prices, in which nearly every value repeats, and orders and sensor readings, in which few do."""

from benchmarks.datasets.dataset import ROWS_A_DAY, DataSet, Field

_SLOT, _POINT = f"(n % {ROWS_A_DAY} // 250)", "(n % 250)"
_INTERVAL = f"day + {_SLOT} * INTERVAL 5 MINUTE"
_DAY_FIRST = "%d/%m/%Y %H:%M:%S"
# No two rows of a day have the same second, and they come in no order.
_MOMENT = f"(day + to_seconds(n % {ROWS_A_DAY} * 7919 % 86400))"


def _number(salt, below):
    return f"(hash(n, {salt}) % {below})::BIGINT"


def _one_of(salt, *choices):
    return f"{list(choices)}[1 + {_number(salt, len(choices))}]"


prices = DataSet(
    "prices",
    (
        Field(
            "grid_point",
            "VARCHAR",
            f"chr(65 + ({_POINT} % 26)::INT) || chr(65 + ({_POINT} // 26)::INT) || 'A2201'",
            longest=8,
        ),
        Field("trading_date", "DATE", "strftime(day, '%d/%m/%Y')", format="%d/%m/%Y"),
        Field("trading_period", "BIGINT", f"{_SLOT} // 6 + 1", least=1, most=50),
        Field(
            "market_time", "VARCHAR", f"strftime({_INTERVAL}, '%H:%M')", pattern=r"^([01]?\d|2[0-3])(:[0-5]\d){1,2}$"
        ),
        Field("price", "DOUBLE", "((hash(n) % 30000 + changed) / 100)::DECIMAL(9,2)", least=0),
        Field("island", "VARCHAR", f"['NI', 'SI'][{_POINT} % 2 + 1]", longest=2),
        Field("area", "VARCHAR", f"['AK', 'CH', 'WN', 'HM'][{_POINT} % 4 + 1]", longest=2),
        Field("market_flag", "VARCHAR", "'F'", longest=1),
        Field("runtime", "TIMESTAMP", f"strftime({_INTERVAL} + INTERVAL 31 SECOND, '{_DAY_FIRST}')", format=_DAY_FIRST),
    ),
    key=("grid_point", "trading_date", "market_time"),
    amount="price",
    moment="runtime",
)

_STATUSES = ("new", "paid", "shipped", "returned")
_NOTE = (
    f"{_one_of(11, 'Leave at the door', 'Gift', 'Call first', 'Fragile')} || ', ref ' || md5(n::VARCHAR)[:10]"
    " || if(n % 30 = 0, ', marked \"urgent\"', '')"
)
orders = DataSet(
    "orders",
    (
        Field("order_id", "BIGINT", "1000000000 + n * 2654435761 % 8589934583"),
        Field("customer_id", "BIGINT", f"1 + {_number(1, 800_000)}", least=1),
        Field(
            "email",
            "VARCHAR",
            f"{_one_of(2, 'ana', 'b.li', 'chris', 'dee_m')} || {_number(3, 10**8)} || '@'"
            f" || {_one_of(4, 'example.com', 'mail.example.org', 'example.net')}",
            pattern=r"^[\w.+-]+@[\w-]+(\.[\w-]+)+$",
        ),
        Field("placed_at", "TIMESTAMP", f"strftime({_MOMENT}, '%Y-%m-%d %H:%M:%S')"),
        Field("amount", "DOUBLE", f"(({_number(5, 2_000_000)} + changed) / 100)::DECIMAL(9,2)", least=0),
        Field("quantity", "BIGINT", f"1 + {_number(6, 20)}", least=1, most=100),
        Field("country", "VARCHAR", _one_of(7, "NZ", "AU", "GB", "US", "DE", "FR", "JP", "BR"), longest=2),
        Field("status", "VARCHAR", _one_of(8, *_STATUSES), values=_STATUSES),
        Field("note", "VARCHAR", f"if(n % 3 = 0, {_NOTE}, NULL)", longest=80, nullable=True),
    ),
    key=("order_id",),
    amount="amount",
    moment="placed_at",
)

_MONTH_FIRST = "%m/%d/%Y %H:%M:%S"
sensors = DataSet(
    "sensors",
    (
        Field("reading_id", "VARCHAR", "md5(n::VARCHAR)::UUID", pattern="^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"),
        Field("device", "VARCHAR", f"'D-' || hex({_number(1, 200_000)})", longest=12),
        Field("taken_at", "TIMESTAMP", f"strftime({_MOMENT}, '{_MONTH_FIRST}')", format=_MONTH_FIRST),
        Field("calibrated_on", "DATE", f"day - {_number(2, 2000)}::INT"),
        Field("latitude", "DOUBLE", f"({_number(3, 180_000_000)} - 90000000) / 1e6", least=-90, most=90),
        Field("longitude", "DOUBLE", f"({_number(4, 360_000_000)} - 180000000) / 1e6", least=-180, most=180),
        Field("reading", "DECIMAL(12,4)", f"(({_number(5, 10**8)} - 20000000 + changed) / 1e4)::DECIMAL(12,4)"),
        Field("healthy", "BOOLEAN", f"{_number(6, 50)} > 0"),
        Field(
            "site",
            "VARCHAR",
            f"if(n % 7 = 0, NULL, {_one_of(7, 'Zürich', 'Ōtaki', 'Leeds', 'São Luís')} || ' ' || {_number(8, 9000)})",
            longest=40,
            nullable=True,
        ),
    ),
    key=("reading_id",),
    amount="reading",
    moment="taken_at",
)
