"""A Floe pipeline from CSV files to Parquet. It checks types and empty values, and leaves dates as text."""

import yaml

TYPES = {"BIGINT": "int64", "DOUBLE": "float64", "BOOLEAN": "boolean", "DECIMAL(12,4)": "float64"}


def command(bench, folder, file):
    """The command that writes the file's rows to the folder `accepted`."""
    columns = [
        {"name": field.name, "type": TYPES.get(field.type, "string"), "nullable": field.nullable}
        for field in bench.data.fields
    ]
    entity = {
        "name": bench.data.name,
        "source": {"format": "csv", "path": str(file), "options": {"header": True, "separator": ","}},
        "sink": {
            "accepted": {"format": "parquet", "path": f"{folder}/accepted"},
            "rejected": {"format": "csv", "path": f"{folder}/rejected"},
        },
        "policy": {"severity": "reject"},
        "schema": {"columns": columns},
    }
    config = {"version": "0.1", "report": {"path": f"{folder}/report"}, "entities": [entity]}
    (folder / "floe.yml").write_text(yaml.safe_dump(config))
    return [bench.peer("python"), "-c", "import floe; floe.run('floe.yml')"]
