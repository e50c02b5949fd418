"""The schemas of study.json and run.json. Field names are a file format: do not rename them."""

import json
import zlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from annotated_types import Len
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    NonNegativeInt,
    StringConstraints,
    ValidationError,
    model_validator,
)

from dropexp.core.errors import InputError
from dropexp.core.records import RunStatus, StudyKind
from dropexp.core.settings import Role, freeze_value
from dropexp.store.migrations import migrate_run, migrate_study

FORMAT = 2


class DamagedFileError(Exception):
    """A stored file is missing, or does not match its schema or its checksum."""


Value = Annotated[Any, AfterValidator(freeze_value)]
ConditionId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{16}$")]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class GitState(Record):
    commit: str
    dirty: bool


class RunRecord(Record):
    format: int = FORMAT
    status: RunStatus
    condition: str
    seed: int
    settings: dict[str, Any]
    inactive: list[str]
    data_digest: str
    git: GitState | None
    started: str
    finished: str = ""
    final: dict[str, float] = {}
    checksums: dict[str, int] = {}  # CRC-32 of the run's other files
    software: dict[str, str] = {}
    metric: str = "acc"
    is_trial: bool = False
    stream_checksum: int | None = None  # of what this NumPy draws from a fixed stream
    traceback: str = ""


class ConditionRecord(Record):
    data_digest: str
    settings: dict[str, Value]  # those that differ from the study's
    inactive: list[str]
    requested: dict[str, Value] = {}


class PointRecord(Record):
    candidates: Annotated[list[ConditionId], Len(1)]
    baseline: NonNegativeInt
    is_selected: bool
    seeds: list[int] = []
    method: str = ""
    tuned: dict[str, tuple[bool, bool]]


class DeclarationRecord(Record):
    default: Value
    role: Role
    is_variant: bool


class ExpectationRecord(Record):
    where: dict[str, Value]
    metric: str
    test: Literal["is", "at_least", "at_most"]
    target: int | float | Literal["lower", "higher"]


class StudyRecord(Record):
    format: int = FORMAT
    name: str
    config: dict[str, Any]
    declarations: dict[str, DeclarationRecord]
    seeds: Annotated[list[int], Len(1)]
    points: Annotated[list[PointRecord], Len(1)]
    swept: list[str]
    tuned: list[str]
    method_keys: list[str] = []
    baseline_rule: str
    expect: list[ExpectationRecord]
    data_notes: list[str]
    metric: str
    min_effect: float | None = None
    stages: Annotated[list[int], Len(1)]
    tune_seeds: list[int]
    breaks_ties: bool
    kind: StudyKind = StudyKind.MLP
    code_digests: list[str] = []
    overrides: dict[str, Any] = {}
    config_directory: str = ""
    settings: dict[str, Value]
    conditions: dict[ConditionId, ConditionRecord]

    @model_validator(mode="after")
    def check_references(self) -> Self:
        ids = {each for point in self.points for each in point.candidates}
        has_baselines = all(point.baseline < len(self.points) for point in self.points)
        has_settings = {*self.swept, *self.tuned} <= self.settings.keys()
        if not (ids <= self.conditions.keys() and has_baselines and has_settings):
            raise ValueError("a point refers to a missing condition, baseline or setting")
        return self


def compute_checksum(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


def serialize_record(record: Record) -> str:
    """Return JSON with one line for each top-level key, which is fast for large studies."""
    content = record.model_dump(mode="json")
    items = (content | {"checksum": compute_checksum(content)}).items()
    return "{\n" + ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in items) + "\n}\n"


def read_json(path: Path) -> dict[str, Any]:
    """Return the content of a study.json or run.json, in its own format."""
    try:
        content = json.loads(path.read_bytes())
    except (
        FileNotFoundError,
        NotADirectoryError,
        IsADirectoryError,
        ValueError,
        RecursionError,
    ) as error:
        raise DamagedFileError(path) from error
    if not isinstance(content, dict) or type(content.get("format")) is not int:
        raise DamagedFileError(path)
    if content["format"] > FORMAT:
        raise InputError(
            f"{path} is in format {content['format']}, from a newer dropexp; this one reads up to "
            f"format {FORMAT}. Upgrade dropexp, or use another --results directory."
        )
    return content


def read_record[R: (RunRecord, StudyRecord)](path: Path, record_type: type[R]) -> R:
    content = read_json(path)
    try:
        if content["format"] == 1:
            content = (migrate_run if record_type is RunRecord else migrate_study)(content)
        elif content.pop("checksum", None) != compute_checksum(content):
            raise DamagedFileError(path)
        return record_type.model_validate(content)
    except ValidationError as error:
        raise DamagedFileError(path) from error
