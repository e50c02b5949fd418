"""The verdict of each comparison, as tables, sentences, figures and `check` report it."""

from collections.abc import Sequence

from dropexp.analysis.conditions import ConditionSummary, Verdict
from dropexp.analysis.intervals import apply_holm_correction
from dropexp.core.metrics import (
    LOSS,
    Metric,
    describe_unknown_direction,
    get_gap_column,
    parse_column,
)

CONSTANT_LOSS_SKILL = 0.005  # its probabilities are almost the class frequencies
MAX_UNDERFIT_SCORE, MIN_UNDERFIT_DROP = 0.98, 0.01


def compute_skill(condition: ConditionSummary, split: str, metric: Metric) -> float | None:
    """Return the fraction of a constant prediction's error that the condition avoids.

    It is relative, because on imbalanced data a perfect model is few points above the floor.
    """
    value = condition.get_mean(f"{split}_{metric.name}")
    floor = condition.get_mean(
        f"{split}_floor" if metric is condition.plan.task.score else f"{split}_{metric.name}_floor"
    )
    perfect = float(metric.sign > 0)
    if value is None or floor is None or floor == perfect:
        return None
    return (value - floor) / (perfect - floor)


def has_clear_skill(condition: ConditionSummary, split: str, metric: Metric) -> bool:
    """Without a floor, any finished run counts."""
    skill = compute_skill(condition, split, metric)
    return bool(condition.done) if skill is None else skill > 2 * condition.plan.task.chance_skill


def is_at_chance(condition: ConditionSummary, column: str) -> bool:
    """Return whether the model learned nothing, by `column`'s metric or by score and loss."""
    (split, metric, _), task = parse_column(column), condition.plan.task

    def has_no_skill(metric: Metric, limit: float = task.chance_skill) -> bool:
        skills = [compute_skill(condition, each, metric) for each in ("train", split)]
        return all(skill is not None and skill <= limit for skill in skills)

    return has_no_skill(metric) or (
        has_no_skill(task.score) and has_no_skill(LOSS, CONSTANT_LOSS_SKILL)
    )


def cannot_improve(condition: ConditionSummary, column: str) -> bool:
    """Return whether a gain would be an artifact of collapse or of excluding diverged runs."""
    assert condition.baseline
    return (
        is_at_chance(condition, column)
        or condition.diverged_count > condition.baseline.diverged_count
    )


def is_below_floor(condition: ConditionSummary, column: str) -> bool:
    """Return whether a constant prediction scores as well. A loss often exceeds its floor."""
    split, metric, is_gap = parse_column(column)
    skill = compute_skill(condition, split, metric)
    return not (metric.scores_probabilities or is_gap) and skill is not None and skill <= 1e-9


def get_effect(condition: ConditionSummary, column: str) -> int:
    """Return 1 if `column` is significantly better than the baseline's, -1 if worse, else 0."""
    assert condition.baseline
    parsed, difference = condition.plan.parse_column(column), condition.differences.get(column)
    has_skill = has_clear_skill(condition.baseline, parsed.split, parsed.metric)
    baseline_learns = has_skill and not parsed.is_gap
    if condition.diverged_count > 1 and not condition.done and baseline_learns:
        return -1
    if not difference or difference.low is None:
        return 0
    if parsed.sign * difference.mean < 0:
        is_collapse = baseline_learns and is_at_chance(condition, column)
        return -1 if condition.is_significant(column) or is_collapse else 0
    is_valid = not cannot_improve(condition, column) and not is_below_floor(condition, column)
    return int(condition.is_significant(column) and is_valid)


def has_no_effect(condition: ConditionSummary) -> bool:
    """Return whether every pair of runs has exactly the same metrics, which include a loss."""
    losses = [name for name in condition.differences if parse_column(name).metric is LOSS]
    return bool(losses and condition.get_paired_seeds()) and not any(
        condition.compute_seed_differences(name).any() for name in condition.differences
    )


def is_underfitting(condition: ConditionSummary) -> bool:
    column = f"train_{condition.plan.task.fit_metric.name}"
    training = condition.differences.get(column)
    has_fallen = training is not None and training.mean < -MIN_UNDERFIT_DROP
    is_low = (condition.get_mean(column) or 1) < MAX_UNDERFIT_SCORE
    return condition.verdict is Verdict.WORSE and has_fallen and is_low and condition.is_evaluated


def is_selected_on(condition: ConditionSummary, column: str) -> bool:
    """Return whether a search or early stopping of either side selected on `column`'s examples."""
    assert condition.baseline
    is_selected = condition.planned.is_selected or condition.baseline.planned.is_selected
    return is_selected and parse_column(column).split != "test"


def find_obstacle(condition: ConditionSummary, column: str) -> str | None:
    """Return why `column` cannot judge the comparison, as a clause with its remedy."""
    assert condition.baseline
    parsed, runs = (
        condition.plan.parse_column(column),
        [*condition.done.values(), *condition.baseline.done.values()],
    )
    if not parsed.sign:
        return describe_unknown_direction(parsed.metric.name)
    if is_selected_on(condition, column):
        return f"tuning selected on {parsed.title}. Log test_{parsed.metric.name} on other examples"
    if not (parsed.split or condition.plan.is_metric_explicit):
        return (
            f"{column} may be a training metric. If it is held out, name it val_{column}, or make "
            "it the `metric`"
        )
    if len({column in run.percent_columns for run in runs if run.final.get(column)}) > 1:
        return f"some runs logged {column} as a percentage and others not. Log it as a fraction"
    return None


def decide_verdict(condition: ConditionSummary, column: str, min_effect: float | None) -> Verdict:
    assert condition.baseline
    parsed, difference = condition.plan.parse_column(column), condition.differences.get(column)
    if not difference and condition.missing_trial_count + condition.baseline.missing_trial_count:
        return Verdict.PENDING
    if difference and find_obstacle(condition, column):
        return Verdict.NO_VERDICT
    is_small = min_effect and difference and difference.is_within(min_effect)
    if is_small and not condition.diverged_count:
        return Verdict.EQUIVALENT
    if effect := get_effect(condition, column):
        return Verdict.BETTER if effect > 0 else Verdict.WORSE
    if has_no_effect(condition):
        return Verdict.NO_EFFECT
    if not difference or (difference.excludes_zero and parsed.sign * difference.mean < 0):
        return Verdict.UNCLEAR
    # A logged training metric is often a running mean with dropout on, which fakes a smaller gap.
    gap = get_gap_column(parsed.split, parsed.metric.name)
    has_smaller_gap = condition.is_evaluated and get_effect(condition, gap) > 0
    return Verdict.GAP_ONLY if has_smaller_gap else Verdict.UNCLEAR


def assign_verdicts(
    conditions: Sequence[ConditionSummary], column: str, min_effect: float | None
) -> None:
    """Judge by the deciding `column`. Each column is its own family of comparisons."""
    compared = [c for c in conditions if c.baseline]
    for condition in compared:
        condition.p_values = {}
    for name in {name for condition in compared for name in condition.differences}:
        p_values = [d.p_value if (d := c.differences.get(name)) else 1.0 for c in compared]
        for condition, p_value in zip(compared, apply_holm_correction(p_values), strict=True):
            condition.p_values[name] = p_value
    for condition in compared:
        condition.verdict = decide_verdict(condition, column, min_effect)


def is_open(condition: ConditionSummary, column: str) -> bool:
    """Return whether more seeds could still decide the comparison."""
    is_undecided = condition.verdict in (Verdict.UNCLEAR, Verdict.GAP_ONLY)
    return (
        is_undecided and column in condition.differences and not cannot_improve(condition, column)
    )
