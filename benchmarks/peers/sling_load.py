"""A Sling replication from CSV files to Postgres, with no rules."""

import yaml

TYPES = {"VARCHAR": "text", "DOUBLE": "float", "TIMESTAMP": "datetime"}
LAYOUTS = {"%d": "DD", "%m": "MM", "%Y": "YYYY", "%H": "HH", "%M": "mm", "%S": "ss"}


def stream(data, table, *, upsert):
    """How one file is loaded. Sling takes one date format, so a field in another stays text."""
    format = next(field.format for field in data.fields if field.name == data.moment)
    as_text = {field.name for field in data.fields if field.format not in (None, format)}
    columns = {name: "text" if name in as_text else TYPES.get(type, type.lower()) for name, type in data.types.items()}
    for code, layout in LAYOUTS.items():
        format = format and format.replace(code, layout)
    mode = {"mode": "incremental", "primary_key": list(data.key)} if upsert else {"mode": "full-refresh"}
    options = {"datetime_format": format} if format else {}
    return {"object": f"public.{table}", "columns": columns, "source_options": options, **mode}


def command(bench, folder, database, streams):
    """The command that loads `streams`, which are keyed by their files."""
    streams = {f"file://{file}": settings for file, settings in streams.items()}
    # Sling matches the columns by their order.
    replication = yaml.safe_dump({"source": "local", "target": "pg", "streams": streams}, sort_keys=False)
    (folder / "sling.yaml").write_text(replication)
    (program,) = bench.peers.glob("lib/*/site-packages/sling_*/bin/sling-*")
    address = f"postgresql://postgres:unused@127.0.0.1:{database.port}/{database.name}?sslmode=disable"
    # Sling asks for its latest version at every start, and has no setting against it. This proxy refuses at once.
    settings = [f"PG={address}", f"SLING_HOME_DIR={folder}/sling", "HTTPS_PROXY=http://127.0.0.1:9", "NO_PROXY="]
    return ["env", *settings, str(program), "run", "--replication", "sling.yaml"]
