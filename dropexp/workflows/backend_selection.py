"""The choice of a study's backend. This executes the user's code."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dropexp.backends.base import Backend
from dropexp.backends.code.bundles import Bundle, import_temporarily
from dropexp.backends.code.sources import split_reference
from dropexp.backends.function import FunctionBackend
from dropexp.core.errors import InputError
from dropexp.mlp.backend import MlpBackend


def create_bundle(reference: str, directory: Path, objects: Mapping[str, Any]) -> Bundle:
    if reference in objects:
        return Bundle.from_object(objects[reference])
    if reference.startswith("<"):
        raise InputError(f"{reference} was defined in Python. Pass it to dropexp.run again")
    return Bundle.from_reference(*split_reference(reference), directory)


def create_backend(
    trainer: str | None, plugins: Sequence[str], directory: Path, objects: Mapping[str, Any]
) -> Backend:
    """`objects` holds the functions and classes that were passed from Python, by reference."""
    if trainer and plugins:
        raise InputError("plug-ins extend the built-in trainer. Remove `plugins` or `trainer`")
    if trainer and trainer not in objects and trainer[0] != "<" and not split_reference(trainer)[1]:
        raise InputError(
            f"{trainer} names no function. Write FILE:FUNCTION, as in train.py:train_model"
        )
    bundles = [
        create_bundle(each, directory, objects) for each in ([trainer] if trainer else plugins)
    ]
    with import_temporarily(bundles):
        loaded = [bundle.load_object() for bundle in bundles]
        return (FunctionBackend if trainer else MlpBackend)(bundles, loaded)
