"""The files that a command depends on where the tracer cannot see it read them."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dropexp.backends.code.sources import is_installed

CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".gin")
CODE_SUFFIXES = (
    *(".py", ".r", ".jl", ".js", ".mjs", ".ts", ".lua", ".m", ".sh", ".c", ".cpp", ".cu", ".h"),
    *(".rs", ".go", ".java"),
)
# Only what no script's own config would hold: Lightning's, for example, has a `trainer` too.
STUDY_FILE = re.compile(
    rb"^command:.*\{|\btrainer: *\S+\.py:\w|\A(?=(?s:.*)^seeds:)(?s:.*)^(sweep|tune|methods):",
    re.MULTILINE,
)


def iterate_named_paths(arguments: Sequence[str], directory: Path) -> Iterator[Path]:
    """Yield the existing paths of arguments such as train.R and --config=a.yaml."""
    for index, argument in enumerate(arguments):
        for name in {argument, argument.partition("=")[2]} - {""}:
            path = Path(os.path.normpath(directory / name))
            is_interpreter = index == 0 and path.name.startswith("python") and path.suffix != ".sh"
            # Runs write below the project and the temporary directory.
            is_too_wide = any(
                p.is_relative_to(path) for p in (directory, Path(tempfile.gettempdir()))
            )
            if (path.is_file() or path.is_dir()) and not (is_interpreter or is_too_wide):
                yield path


def list_sibling_files(named: Iterable[Path]) -> list[Path]:
    """Return the source and config files beside the scripts among `named`."""
    scripts = [
        path
        for path in named
        if path.suffix.lower() in CODE_SUFFIXES or os.access(path, os.X_OK)
        if path.is_file() and not is_installed(path)
    ]
    return [
        path
        for directory in sorted({script.parent for script in scripts})
        for path in directory.iterdir()
        if path.suffix.lower() in (*CODE_SUFFIXES, *CONFIG_SUFFIXES)
        if path.is_file() and not is_study_file(path)
    ]


def is_study_file(path: Path) -> bool:
    return path.suffix in (".yaml", ".yml") and bool(STUDY_FILE.search(path.read_bytes()))
