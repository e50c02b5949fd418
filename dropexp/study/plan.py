"""A resolved study: its conditions, their candidates and their baselines.

A plan is plain data. It is stored as study.json, so its field names are a file format.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

from annotated_types import Len
from pydantic import (
    AfterValidator,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
)

from dropexp.backends.code.sources import list_code_files
from dropexp.backends.user_settings import OFF_VALUES
from dropexp.core.metrics import MetricColumn, parse_column
from dropexp.core.records import Capabilities
from dropexp.core.settings import Hyperparameters, Role, Settings, freeze_value
from dropexp.core.spellings import map_numbers
from dropexp.core.tasks import TASKS, Task
from dropexp.core.text import format_settings
from dropexp.study.expectations import Expectation, Values
from dropexp.study.yaml_loader import normalize_key


def parse_settings(values: Any) -> Settings:
    return Settings(freeze_value(dict(values)))


@dataclass(frozen=True)
class Declaration:
    """The storable part of a setting's declaration."""

    default: Annotated[Any, AfterValidator(freeze_value)]
    role: Role
    is_variant: bool = False  # it only modifies another setting, as dropout_noise does
    is_argument: bool = False  # of a command


@dataclass(frozen=True)
class Candidate(Hyperparameters):
    """One value for every setting. A condition without `tune` has one candidate."""

    settings: Annotated[
        Settings, PlainValidator(parse_settings), PlainSerializer(lambda s: vars(s))
    ]
    user_settings: Values
    id: Annotated[str, StringConstraints(pattern="^[0-9a-f]{16}$")]
    data_digest: str
    inactive: tuple[str, ...] = ()  # settings without effect, given the others
    requested: Values = field(default_factory=dict)  # values before normalization
    backend_key: str = ""  # the method, if it has its own trainer or command
    uses_code: bool = False  # of the user

    def get_display_value(self, key: str) -> Any:
        """Return a setting's value for a table, or "" if it has no effect."""
        return "" if key in self.inactive else self.values.get(key, "")

    def matches(self, where: Mapping[str, Any]) -> bool:
        def matches_value(key: str, value: Any) -> bool:
            if key in self.inactive or key not in self.values:
                return False
            actual = self.values[key]
            is_repeated = isinstance(value, tuple) and set(value) == {actual}  # for each layer
            return is_repeated or value in (actual, self.requested.get(key, actual))

        return all(matches_value(key, value) for key, value in where.items())


@dataclass(frozen=True)
class Condition:
    """One combination of swept values and a method. It is one line of the summary."""

    candidates: Annotated[list[Candidate], Len(1)]  # several if `tune` selects among them
    baseline_index: NonNegativeInt  # of the condition that it is compared with
    is_selected: bool = False  # whether tuning or early stopping uses the validation set
    seeds: list[int] = field(default_factory=list)  # of imported runs, instead of the plan's
    method: str = ""
    # For each tuned setting, whether valid values lie below and above those that were searched.
    tuned: dict[str, tuple[bool, bool]] = field(default_factory=dict)
    searches: dict[int, list[str]] = field(default_factory=dict)  # candidate ids by seed, if nested
    search_id: str = ""  # identifies a nested search for any seeds
    is_pruned: bool = False
    restores_best_epoch: bool = False

    def get_first_search(self) -> list[Candidate]:
        """Return the candidates of the first seed's search, or all if there is one search."""
        return self.candidates[: len(next(iter(self.searches.values()), self.candidates))]


DECLARED_FILES_KEY = "the list of `inputs`"  # under which the names of those files are an input


def get_columns_key(data_digest: str) -> str:
    """Return the name under which a table's column, category and class names are an input."""
    return f"column names of {data_digest[:8]}"


@dataclass(frozen=True)
class InputState:
    """What a version knows of its code and inputs, besides what each run records."""

    constants: dict[str, str] = field(default_factory=dict)  # the inputs that are no files
    code: dict[str, str] = field(default_factory=dict)  # the digest in ids, by trainer or plug-in
    # The edits that --keep-runs accepted.
    code_aliases: dict[str, str] = field(default_factory=dict)  # of `code`, by content digest
    kept: dict[str, list[str]] = field(default_factory=dict)  # each file's earlier digests
    digests: dict[str, str] = field(default_factory=dict)  # each file's digest after the edit


@dataclass(frozen=True)
class Plan:
    """Everything that analysis needs to know of a study, without its data or code."""

    name: str
    config: dict[str, Any]
    declarations: dict[str, Declaration]
    seeds: Annotated[list[int], Len(1)]
    conditions: Annotated[list[Condition], Len(1)]
    swept: list[str]  # the settings that differ between conditions
    tuned: list[str] = field(default_factory=list)
    method_keys: list[str] = field(default_factory=list)  # the settings that methods fix
    ablated: list[str] = field(default_factory=list)  # the ingredients that `ablate` removes
    labels: dict[str, str] = field(default_factory=dict)  # display names by normalized name
    baseline_rule: str = ""  # a sentence for the report
    expect: list[Expectation] = field(default_factory=list)
    import_notes: list[str] = field(default_factory=list)  # on the runs that were left out
    data_notes: list[str] = field(default_factory=list)
    task_name: str = "classification"
    class_names: dict[str, list[str]] = field(default_factory=dict)  # by data digest
    label_types: dict[str, str] = field(default_factory=dict)  # by data digest; "" for text
    target_names: dict[str, str] = field(default_factory=dict)  # by digest, for regression tables
    timed_digests: list[str] = field(default_factory=list)  # of the data that is split by time
    metric: str = "acc"
    metric_split: str = ""  # the split that decides, if the study names it
    is_metric_explicit: bool = False
    direction: int = 0  # the declared sign of an improvement in `metric`
    metric_version: int = 1  # that its runs need
    min_effect: float | None = None
    # The share of alpha by seed count. There is one stage unless seeds are sequential.
    stages: dict[int, float] = field(default_factory=dict)
    tune_seeds: list[int] = field(default_factory=list)  # of a search that all seeds share
    tie_breakers: tuple[str, ...] = ("val_loss",)  # of tuning candidates with equal scores
    overrides: dict[str, Any] = field(default_factory=dict)
    capabilities: Capabilities = field(default_factory=Capabilities)
    inputs: InputState = field(default_factory=InputState)
    code_digests: list[str] = field(default_factory=list)  # of the code's text, without `inputs`
    earlier_defaults: dict[str, Any] = field(default_factory=dict)  # that `config` relied on
    allows_unequal_length: bool = False  # whether much shorter runs count as finished
    has_run_list: bool = True  # whether runs.txt was written with it
    config_directory: str = ""  # relative to the project, if it is inside

    def __post_init__(self) -> None:
        has_baselines = all(c.baseline_index < len(self.conditions) for c in self.conditions)
        ids = {id_ for c in self.conditions for each in c.searches.values() for id_ in each}
        if not (
            has_baselines
            and self.task_name in TASKS
            and ids <= self.candidates.keys()
            and set(self.varying) <= self.declarations.keys()
        ):
            raise ValueError("the plan refers to a missing baseline or setting")

    @property
    def task(self) -> type[Task[Any]]:
        return TASKS[self.task_name]

    @property
    def first_candidate(self) -> Candidate:
        return self.conditions[0].candidates[0]

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        return {each.id: each for condition in self.conditions for each in condition.candidates}

    @property
    def varying(self) -> list[str]:
        return self.swept + self.method_keys + self.tuned

    @cached_property
    def user_names(self) -> list[str]:
        return list(
            dict.fromkeys(n for c in self.conditions for n in c.candidates[0].user_settings)
        )

    @cached_property
    def argument_numbers(self) -> dict[str, dict[Any, Any]]:
        """For each of a command's settings, the number that each of its values spells."""
        names = [name for name, each in self.declarations.items() if each.is_argument]
        candidates = self.candidates.values()
        return {name: map_numbers({c.values.get(name) for c in candidates}) for name in names}

    def convert_number(self, key: str, value: Any) -> Any:
        """Return a value for a numeric axis or column: 0.001 for a command's 1e-3."""
        return self.argument_numbers.get(key, {}).get(value, value)

    def has_model(self, candidate: Candidate) -> bool:
        """Return whether the built-in network trains `candidate`, so that it can predict."""
        return self.capabilities.has_model and not candidate.backend_key

    @cached_property
    def pruned_ids(self) -> set[str]:
        return {each.id for c in self.conditions if c.is_pruned for each in c.candidates}

    @cached_property
    def all_seeds(self) -> set[int]:
        return {*self.seeds, *self.tune_seeds}

    def includes_run(self, run_key: tuple[str, int]) -> bool:
        """Return whether the run of this id and seed may become part of the study."""
        candidate_id, seed = run_key
        return candidate_id in self.candidates and seed in self.all_seeds

    def is_prunable(self, candidate_id: str, seed: int) -> bool:
        """Return whether a search judges this run at its rungs."""
        return candidate_id in self.pruned_ids and seed in (self.tune_seeds or [seed])

    @property
    def is_sequential(self) -> bool:
        return isinstance(self.config.get("seeds"), dict)

    def parse_column(self, name: str) -> MetricColumn:
        """Return the column, with the declared direction if it has the deciding metric."""
        column, declared = parse_column(name), parse_column(self.metric)
        if not self.direction or column.metric.name != declared.metric.name:
            return column
        metric = replace(column.metric, sign=self.direction)
        return MetricColumn(column.split, metric, column.is_gap and not declared.is_gap)

    def get_alpha_share(self, seed_count: int) -> float:
        """Return the share of alpha of the stage that holds `seed_count` seeds."""
        return next((share for size, share in self.stages.items() if size >= seed_count), 1.0)

    def get_input_names(self) -> set[str]:
        """Return the stored paths of the files that the study reads."""
        config = self.config
        datasets = {each.settings.get("dataset") for each in self.candidates.values()}
        trainers = (each.get("trainer") for each in (config, *config.get("methods", {}).values()))
        code = list_code_files([*filter(None, trainers), *config.get("plugins", ())])
        return set(filter(None, [*datasets, *code, *config.get("imported_from", ())]))

    def is_default(self, key: str, value: Any) -> bool:
        """Return whether `value` means "off", or the usual variant."""
        declared = self.declarations[key]
        can_be_off = declared.is_variant or declared.role in (Role.OPTIONAL, Role.REGULARIZER)
        return can_be_off and value == declared.default

    @cached_property
    def condition_by_id(self) -> dict[str, Condition]:
        return {
            each.id: condition
            for condition in reversed(self.conditions)
            for each in condition.candidates
        }

    def list_name_parts(
        self, condition: Condition, candidate: Candidate, omitted: str = ""
    ) -> list[str]:
        """Return the method and the swept settings, without regularizers that are off."""
        settings, active = candidate.values, candidate.values.keys() - candidate.inactive
        keys = [key for key in self.swept if key in active and key != omitted]
        regularizers = [k for k, each in self.declarations.items() if each.role is Role.REGULARIZER]
        enabled = [k for k in regularizers if k in active and not self.is_default(k, settings[k])]
        # A user's setting is declared as a regularizer only if some condition turns it off.
        known = (candidate.user_settings.keys() & active & OFF_VALUES.keys()) - {*regularizers}
        enabled += [key for key in known if settings[key] not in (OFF_VALUES[key], None)]
        is_plain = not condition.method and not enabled and any(key in regularizers for key in keys)
        optional = keys if len(self.swept) > 2 else regularizers  # omitted at their defaults
        shown = [k for k in keys if not (k in optional and self.is_default(k, settings[k]))]
        if not (shown or is_plain or condition.method):  # only the unswept regularizers are on
            shown = keys
        parts = [condition.method] if condition.method else []
        parts += [format_settings({key: settings[key]}) for key in shown]
        return [*parts, "no regularizer"] if is_plain else parts or [self.name]

    def get_display_name(self, name: str) -> str:
        """Return the text that `labels` has for `name`, or else `name`."""
        return self.labels.get(normalize_key(name), name)

    def format_name(self, condition: Condition, candidate: Candidate, omitted: str = "") -> str:
        """Return a condition's display name. A label replaces the whole name, or one part."""
        parts = self.list_name_parts(condition, candidate, omitted)
        label = self.labels.get(normalize_key(", ".join(parts)))
        return label or ", ".join(map(self.get_display_name, parts))

    def format_label(self, candidate: Candidate, condition: Condition | None = None) -> str:
        """Return the real name of one candidate: that of its condition, with the tuned values."""
        condition = condition or self.condition_by_id[candidate.id]
        tuned = {
            key: candidate.values[key] for key in condition.tuned if key not in candidate.inactive
        }
        name = ", ".join(self.list_name_parts(condition, candidate))
        return f"{name} ({format_settings(tuned)})" if tuned else name
