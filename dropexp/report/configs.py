"""Serializing settings as YAML."""

import json
from typing import Any

import yaml


def render_yaml(config: dict[str, Any]) -> str:
    """Return one block for each key. The JSON copy has no shared objects, so no anchors."""
    return "".join(
        yaml.safe_dump(
            {key: value},
            default_flow_style=None if isinstance(value, list | dict) else False,
            sort_keys=False,
            allow_unicode=True,
        )
        for key, value in json.loads(json.dumps(config)).items()
    )
