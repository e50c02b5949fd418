"""The files that a command depends on, found without executing it."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from dropexp.backends.code.sources import collect_modules, is_installed, iterate_module_files
from dropexp.core.errors import InputError

CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".gin")
CODE_SUFFIXES = (
    *(".py", ".r", ".jl", ".js", ".mjs", ".ts", ".lua", ".m", ".sh", ".c", ".cpp", ".cu", ".h"),
    *(".rs", ".go", ".java"),
)
SOURCE_SUFFIXES = (*CODE_SUFFIXES, *CONFIG_SUFFIXES)
QUOTED_PATH = re.compile(r"""["']([\w./-]+)["']""")
SHELL_WORD = re.compile(r"(?<![\w$])[\w./-]+")
# Only what no script's own config would hold: Lightning's, for example, has a `trainer` too.
STUDY_FILE = re.compile(
    r"\bcommand:.*\{seed\}|\btrainer: *\S+\.py:\w"
    r"|\A(?=(?s:.*)^seeds:)(?s:.*)^(sweep|tune|methods):",
    re.MULTILINE,
)


def read_text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8", errors="replace")
    return ""


def is_shell_script(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return path.suffix == ".sh" or bool(re.match(rb"#!.*[/ ](ba|da|k|z)?sh\b", file.read(80)))
    return False


def iterate_named_paths(arguments: Sequence[str], directory: Path) -> Iterator[Path]:
    """Yield the paths of arguments such as train.py, --config=a.yaml and -m package.train."""
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if previous == "-m" and all(map(str.isidentifier, argument.split("."))):
            for module in (argument, f"{argument}.__main__"):
                yield from iterate_module_files(module, [directory])
            continue
        for name in {argument, argument.partition("=")[2]} - {""}:
            # Path.exists returns False for text that cannot be a path.
            path, is_interpreter = directory / name, not previous and "python" in Path(name).stem
            if (path.is_file() or path.is_dir()) and not (is_interpreter and path.suffix != ".sh"):
                yield path


def iterate_data_directories(root: Path, directory: Path) -> Iterator[Path]:
    """Yield `root` and those below it, except for those that dropexp itself writes to."""
    if any(
        each.is_relative_to(root.resolve()) for each in (directory, Path(tempfile.gettempdir()))
    ):
        return
    for path, subdirectories, _ in root.walk():
        if ".dropexp" in subdirectories:
            subdirectories.clear()
            continue
        subdirectories[:] = (each for each in subdirectories if not each.startswith((".", "__")))
        yield path


def iterate_imported_files(script: Path, directory: Path) -> Iterator[Path]:
    with suppress(InputError, OSError):  # the command reports a file that it cannot read
        for name, module in collect_modules(script.resolve(), [directory]).items():
            if module.path.suffix == ".py":
                yield module.path
                yield from iterate_module_files(name, [script.parent, directory])  # as symlinks


def iterate_mentioned_files(script: Path, directory: Path) -> Iterator[Path]:
    """Yield the source files that `script` names, and its config files even if they are absent."""
    is_shell = is_shell_script(script)
    words = (SHELL_WORD if is_shell else QUOTED_PATH).findall(read_text(script))
    if is_shell:  # "$DIRECTORY"/train.py is usually relative to the script
        words += [word.lstrip("/") for word in words if word.startswith("/")]
    for root in {directory, script.parent}:
        named = iterate_named_paths(words, root) if is_shell else (root / word for word in words)
        for path in named:
            suffix = path.suffix.lower()
            if suffix in CONFIG_SUFFIXES or (suffix in CODE_SUFFIXES and path.is_file()):
                yield path


def iterate_neighbours(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir():
        is_study = path.suffix in (".yaml", ".yml") and STUDY_FILE.search(read_text(path))
        if path.suffix.lower() in SOURCE_SUFFIXES and path.is_file() and not is_study:
            yield path


def list_dependencies(named: Iterable[Path], directory: Path, has_neighbours: bool) -> list[Path]:
    """Return the `named` paths and what they refer to. Symbolic links stay unresolved."""
    found: set[Path] = set()
    scanned: set[Path] = set()

    def add_file(path: Path, is_entry: bool) -> None:
        """An entry is named by the command or by one of its shell scripts."""
        path = Path(os.path.normpath(path))
        is_new, is_shell = path not in found, is_shell_script(path)
        found.add(path)
        if is_installed(path) or not (is_shell or path.suffix.lower() in SOURCE_SUFFIXES):
            return
        if is_entry and path not in scanned:
            scanned.add(path)
            for each in iterate_imported_files(path, directory) if path.suffix == ".py" else ():
                add_file(each, is_entry=False)
        if is_new and path.suffix.lower() not in CONFIG_SUFFIXES:
            for each in iterate_mentioned_files(path, directory):
                add_file(each, is_entry=is_shell)

    for path in named:
        if path.is_dir():
            found.update(iterate_data_directories(Path(os.path.normpath(path)), directory))
        else:
            add_file(path, is_entry=True)
    for parent in {path.parent for path in scanned if has_neighbours}:
        found.update(iterate_neighbours(parent))
    return sorted(found)
