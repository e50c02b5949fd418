"""The interface of a log reader: the user's options, the base class and the runs it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from dropexp.core.errors import InputError

SEED_NAMES = ("seed", "random_seed", "random_state", "seed_everything")
FOLD_NAMES = ("fold", "cv_fold", "fold_index")
REPLICATE_NAMES = (*SEED_NAMES, *FOLD_NAMES)
COUNTERS = ("epoch", "step")

# One logged row: metrics by their logged names, and `epoch` or `step` where the log has them.
# A metric that the row lacks is absent. NaN means that NaN was logged.
LoggedRow = dict[str, float]


@dataclass
class LoggedRun:
    """One run as its log has it: metric names and scales are not yet normalized."""

    name: str  # identifies the run in messages
    layout: str  # such as "Lightning"
    settings: dict[str, Any]  # numbers, text, booleans, None and lists; `seed` is among them
    rows: list[LoggedRow]  # in the order in which they were logged
    exclusion: str = ""  # why it must be left out, such as "crashed" or "running"
    signs: dict[str, int] = field(default_factory=dict)  # of improvements, if the layout has them
    ignored_columns: Sequence[str] = ()


FileTree = dict[Path, list[Path]]  # the files of each directory
# A run, and the path whose parts describe it: its directory, or its file without the suffix.
LocatedRun = tuple[Path, LoggedRun]


class LogReader:
    """Recognizes and reads one layout. Register a subclass in `trees.READERS`.

    A subclass overrides the methods that apply to its layout. Each returns nothing for another
    layout. A reader takes roles from its layout, and interprets no values.
    """

    layout: ClassVar[str] = ""
    # For a layout of run directories: the log that the user may name instead of its directory,
    # and the files that are then read with it.
    log_name: ClassVar[str] = ""
    sibling_names: ClassVar[tuple[str, ...]] = ()

    def read_source(self, path: Path) -> list[LoggedRun]:
        """Return the runs of a file or a store that the user named, in the order of their start."""
        return []

    def read_run_directory(self, directory: Path, paths: list[Path]) -> LocatedRun | None:
        """Return the run that owns `directory`, whose files are `paths`, and all below it."""
        return None

    def read_unclaimed(self, tree: FileTree) -> list[LocatedRun]:
        """Return the runs outside run directories. Delete from `tree` what must be read once."""
        return []


@dataclass(frozen=True)
class ImportOptions:
    """The options of `dropexp import`. If `settings` is None, the logs determine them."""

    settings: Sequence[str] | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    metric: str | None = None
    direction: str | None = None
    allows_unequal_length: bool = False

    def to_arguments(self) -> list[str]:
        """Return the command-line arguments that reproduce these options."""
        pairs = [("--rename", f"{old}={new}") for old, new in self.rename.items()]
        pairs += [("--settings", ",".join(self.settings or ()))]
        pairs += [("--metric", self.metric or ""), ("--direction", self.direction or "")]
        flags = ["--allow-unequal-length"] if self.allows_unequal_length else []
        return [argument for pair in pairs if pair[1] for argument in pair] + flags


class AmbiguityError(InputError):
    """`arguments` are the options that resolve it. The message gets the whole command."""

    def __init__(self, message: str, arguments: Sequence[str]) -> None:
        super().__init__(message)
        self.arguments = arguments
