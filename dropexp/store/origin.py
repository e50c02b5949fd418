"""Where a study's inputs are on this machine. It is stored beside the study, not in it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from dropexp.backends.code.sources import split_reference
from dropexp.core.files import write_atomically
from dropexp.data.loading import resolve_dataset_path
from dropexp.study.definition import Study


class Origin(BaseModel, defer_build=True, validate_by_name=True):
    config: Path | None = None
    overrides: dict[str, Any] = Field({}, alias="set")
    inputs: list[Path] = Field([], alias="datasets")


def write_origin(path: Path, study: Study, project: Path) -> None:
    def make_relative(file: Path) -> Path:
        """Return a path that a copy of the project resolves to its own file."""
        file = file.resolve()
        return file.relative_to(project) if file.is_relative_to(project) else file

    document = study.document
    datasets = {point.dataset for point in study.iterate_points() if point.dataset}
    inputs = [resolve_dataset_path(each, document.directory) for each in datasets]
    trainer, plugins = document.get_code_references()
    code = (split_reference(each)[0] for each in [trainer or "", *plugins])
    inputs += [
        document.directory / Path(name).expanduser() for name in code if name.endswith(".py")
    ]
    origin = Origin(
        config=document.path and make_relative(document.path),
        set=document.overrides,
        datasets=list(map(make_relative, inputs)),
    )
    write_atomically(path, serialize_origin(origin))


def serialize_origin(origin: Origin) -> str:
    return json.dumps(origin.model_dump(by_alias=True), default=str)


def update_overrides(path: Path, overrides: Mapping[str, Any]) -> None:
    """Add `overrides` to an existing origin."""
    origin = read_origin(path, Path())
    if origin.config:
        origin.overrides |= overrides
        write_atomically(path, serialize_origin(origin))


def read_origin(path: Path, project: Path) -> Origin:
    """Return an empty origin if the file is missing or damaged, as in a copied project."""
    try:
        origin = Origin.model_validate(json.loads(path.read_bytes()))
    except OSError, ValueError, RecursionError:
        return Origin.model_validate({})
    if "\0" in "".join(map(str, [origin.config, *origin.inputs])):
        return Origin.model_validate({})
    origin.config = origin.config and project / origin.config
    origin.inputs = [project / each for each in origin.inputs]
    return origin
