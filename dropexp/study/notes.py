"""The messages about planning's decisions that are logged before training."""

from collections.abc import Iterator

from dropexp.core.settings import STUDY_KEYS
from dropexp.study.definition import Study
from dropexp.study.plan import Plan
from dropexp.study.resolution import Resolution

MAX_SKIP_REASONS = 3


def list_planning_notes(resolution: Resolution, plan: Plan) -> list[str]:
    """Return each distinct note once."""
    study, notes = resolution.resolver.study, list(plan.data_notes)
    for reason in list(resolution.resolver.skip_reasons)[:MAX_SKIP_REASONS]:
        notes.append(f"The search skips some invalid combinations: {reason}")
    if not study.metric and plan.metric == "auc":
        notes.append(
            "One class has over 75% of the examples, so AUC decides; `metric` changes that."
        )
    notes += describe_hidden_settings(study)
    notes += describe_implicit_test_sets(resolution)
    notes += describe_ineffective_values(study, plan)
    return list(dict.fromkeys(notes))


def describe_hidden_settings(study: Study) -> Iterator[str]:
    names: set[str] = set()
    for schema in study.schemas.values():
        names |= schema.user.keys() & {*schema.builtin, *STUDY_KEYS}
    for name in sorted(names):
        yield f"Your code declares {name}, so dropexp's own {name} keeps its default."


def describe_implicit_test_sets(resolution: Resolution) -> Iterator[str]:
    resolver = resolution.resolver
    for condition in resolution.conditions:
        requested = condition.requested.settings
        if not requested.get("dataset") or requested.test_size or requested.train_size:
            continue
        resolved = resolver.resolve_search(condition.requested)[0]
        settings = resolved.params.settings
        if settings.test_size and not resolver.data.get_info(resolved.reader_key).test_count:
            yield (
                f"{settings.dataset}: tuning, early stopping and trainers need a test set, which "
                f"reduces the training set from {settings.train_size + settings.test_size:,} to "
                f"{settings.train_size:,} examples. train_size and test_size change that."
            )


def describe_ineffective_values(study: Study, plan: Plan) -> Iterator[str]:
    for space in (*study.grids, *study.search_spaces.values()):
        for name, values in space.items():
            if len(set(values)) > 1 and name not in plan.varying:
                yield f"The values of {name} make no difference here, so they run as one."
