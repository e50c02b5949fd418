"""Serializing settings as YAML."""

from typing import Any

import yaml


class Dumper(yaml.SafeDumper):
    """Repeats equal values instead of writing anchors."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def render_yaml(config: dict[str, Any]) -> str:
    return "".join(
        yaml.dump(
            {key: value},
            Dumper=Dumper,
            default_flow_style=None if isinstance(value, list | tuple | dict) else False,
            sort_keys=False,
            allow_unicode=True,
        )
        for key, value in config.items()
    )
