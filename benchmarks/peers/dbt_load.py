"""A dbt-duckdb project that loads the data's files."""

import yaml


def project(bench, folder, database=None, *, upsert=False):
    """Returns the function that gives the command for some files. In DuckDB, the rules run as one test."""
    data = bench.data
    output = {"type": "duckdb", "path": "bench.duckdb", "threads": 2}
    output["config_options"] = {"autoinstall_known_extensions": False}
    config = {"materialized": "incremental", "unique_key": list(data.key)} if upsert else {"materialized": "table"}
    if database:
        (extension,) = bench.peers.rglob("postgres_scanner.duckdb_extension")
        output["config_options"]["extension_directory"] = str(bench.cache / "extensions")
        address = f"host=127.0.0.1 port={database.port} user=postgres dbname={database.name}"
        output |= {"extensions": [str(extension)], "attach": [{"path": address, "type": "postgres", "alias": "pg"}]}
        config |= {"database": "pg"}
    passes = " and ".join(field.condition() for field in data.fields)
    rules = f"select * from {{{{ ref('{data.name}') }}}} where not coalesce({passes}, false)"
    files = {
        "dbt_project.yml": yaml.safe_dump({"name": "bench", "profile": "bench"}),
        "profiles.yml": yaml.safe_dump({"bench": {"target": "dev", "outputs": {"dev": output}}}),
        f"models/{data.name}.sql": f"{{{{ config(**{config}) }}}} from " + data.typed_scan("{{ env_var('FILES') }}"),
    } | ({} if database else {"tests/rules.sql": rules})
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return lambda pattern, verb="build": ["env", f"FILES={pattern}", bench.peer("dbt"), verb]
