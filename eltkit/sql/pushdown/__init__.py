"""A DuckDB query in a target's SQL, with the same meaning, or not at all.

DuckDB parses the query, gives the type of each expression and works out the constants. Each construct on a list is
then spelt for the target. Anything that is not on the list is refused.
"""

from eltkit.sql.pushdown.queries import Input, Translation, check_functions, transpile
from eltkit.sql.pushdown.values import UntranslatableError

__all__ = ["Input", "Translation", "UntranslatableError", "check_functions", "transpile"]
