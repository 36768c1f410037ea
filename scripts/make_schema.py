"""Prints the report's JSON Schema: .venv/bin/python scripts/make_schema.py > python/paceline/report.schema.json"""

import json

import msgspec
from paceline.report import Report

print(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Report)}, indent=1))
