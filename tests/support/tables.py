"""Build data files from the reviews of the demo dataset."""

import csv
import io
from pathlib import Path

from cdsc_bench import Row
from cdsc_bench_plugins.datasets.demo import Demo

REVIEWS = [row for index, row in enumerate(Demo().read(None)) if index % 400 < 40]


def format_delimited(rows, header=Row._fields, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


def save_file(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name
