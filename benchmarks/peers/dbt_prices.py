"""A dbt-duckdb project that loads the price files."""

import yaml

from benchmarks import prices

RULES = r"""
select * from {{ ref('prices') }} where not coalesce(
  length(grid_point) <= 8 and trading_date is not null and trading_period between 1 and 50
  and regexp_matches(market_time, '^([01]?\d|2[0-3])(:[0-5]\d){1,2}$') and price >= 0
  and length(island) <= 2 and length(area) <= 2 and length(market_flag) <= 1 and runtime is not null, false)
"""


def project(bench, folder, database=None, *, upsert=False):
    """Returns the function that gives the command for some files. In DuckDB, the rules run as one test."""
    output = {"type": "duckdb", "path": "bench.duckdb", "threads": 2}
    output["config_options"] = {"autoinstall_known_extensions": False}
    config = {"materialized": "incremental", "unique_key": list(prices.KEY)} if upsert else {"materialized": "table"}
    if database:
        (extension,) = bench.peers.rglob("postgres_scanner.duckdb_extension")
        output["config_options"]["extension_directory"] = str(bench.cache / "extensions")
        address = f"host=127.0.0.1 port={database.port} user=postgres dbname={database.name}"
        output |= {"extensions": [str(extension)], "attach": [{"path": address, "type": "postgres", "alias": "pg"}]}
        config |= {"database": "pg"}
    files = {
        "dbt_project.yml": yaml.safe_dump({"name": "bench", "profile": "bench"}),
        "profiles.yml": yaml.safe_dump({"bench": {"target": "dev", "outputs": {"dev": output}}}),
        "models/prices.sql": f"{{{{ config(**{config}) }}}} from " + prices.typed_scan("{{ env_var('FILES') }}"),
    } | ({} if database else {"tests/rules.sql": RULES})
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return lambda pattern, verb="build": ["env", f"FILES={pattern}", bench.peer("dbt"), verb]
