"""Holds pipelines against a JSON Schema. Prints each mistake, and each key that none of them uses."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft7Validator


def known(schema: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for choice in [schema, *schema.get("anyOf", [])]:
        for key, inner in choice.get("properties", {}).items():
            yield prefix + key
            yield from known(inner, f"{prefix}{key}.")


def used(value: object, prefix: str = "") -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from used(item, prefix)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield prefix + key
            yield from used(inner, f"{prefix}{key}.")


schema = json.loads(Path(sys.argv[1]).read_text())
Draft7Validator.check_schema(schema)
unused = set(known(schema))
for path in sys.argv[2:]:
    # An editor reads a time as text.
    pipeline = json.loads(json.dumps(yaml.safe_load(Path(path).read_text()), default=str))
    unused -= set(used(pipeline))
    for error in Draft7Validator(schema).iter_errors(pipeline):
        print(f"wrong: {error.json_path} in {path}")
for key in sorted(unused):
    print(f"unused: {key}")
