"""What the JSON, XML and YAML readers share: finding nested records, and flattening them into columns."""
