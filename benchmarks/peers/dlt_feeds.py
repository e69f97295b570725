"""Many files, each merged into its own table, in one run of dlt. Usage: dlt_feeds.py FEEDS.json DESTINATION"""

import json
import sys
from pathlib import Path

from dlt_load import resource, run

feeds = json.loads(Path(sys.argv[1]).read_text())
run(sys.argv[2], [resource(data, [path], "merge") for path, data in feeds.items()])
