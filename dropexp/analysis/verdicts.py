"""The rules that turn the differences of a comparison into its `Decision`."""

from collections.abc import Sequence

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.decisions import Caveat, Decision, Effect, Reason, Remedy, Verdict
from dropexp.analysis.intervals import ALPHA, Difference, apply_holm_correction
from dropexp.core.metric_names import SELECTION_COLUMNS
from dropexp.core.metrics import (
    LOSS,
    Metric,
    describe_unknown_direction,
    get_gap_column,
    parse_column,
)
from dropexp.data.splitters import CUTOFF_COUNT

CONSTANT_LOSS_SKILL = 0.005  # its probabilities are almost the class frequencies
MAX_UNDERFIT_SCORE, MIN_UNDERFIT_DROP = 0.98, 0.01
# With one of these, a gain is an artifact of collapse or of excluding diverged runs.
GAIN_ARTIFACTS = frozenset({Caveat.AT_CHANCE, Caveat.MORE_DIVERGENCE})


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


def has_collapsed(condition: ConditionSummary, column: str) -> bool:
    """Return whether it is at chance in `column`, with every run behind all of its baseline's."""
    assert condition.baseline
    parsed = condition.plan.parse_column(column)
    skill = compute_skill(condition, parsed.split, parsed.metric) or 0
    scores, baseline_scores = (
        parsed.sign * each.final_values[column] for each in (condition, condition.baseline)
    )
    is_behind = bool(scores.max() < baseline_scores.min())
    return (
        is_behind and skill <= condition.plan.task.chance_skill and is_at_chance(condition, column)
    )


def is_below_floor(condition: ConditionSummary, column: str) -> bool:
    """Return whether a constant prediction scores as well. A loss often exceeds its floor."""
    split, metric, is_gap = parse_column(column)
    skill = compute_skill(condition, split, metric)
    return not (metric.scores_probabilities or is_gap) and skill is not None and skill <= 1e-9


def compute_excess_divergence(condition: ConditionSummary) -> float:
    """Return its divergence rate minus its baseline's, on the seeds that are compared."""
    assert condition.baseline
    seed_count = condition.compared_seed_count
    baseline_rate = condition.baseline.compute_divergence_rate(seed_count)
    return condition.compute_divergence_rate(seed_count) - baseline_rate


def has_no_effect(condition: ConditionSummary) -> bool:
    """Return whether every pair of runs has exactly the same metrics.

    A logged column without a direction, such as a duration, counts only if it is compared.
    """
    baseline = condition.baseline
    assert baseline
    if not condition.get_paired_seeds() or compute_excess_divergence(condition):
        return False
    shared = condition.final_values.keys() & baseline.final_values.keys()
    columns = [c for c in shared if c in condition.differences or parse_column(c).sign]
    return bool(columns) and not any(condition.compute_seed_differences(c).any() for c in columns)


def has_poor_fit(condition: ConditionSummary) -> bool:
    """Return whether its training score is low, and below its baseline's."""
    column = f"train_{condition.plan.task.fit_metric.name}"
    training = condition.differences.get(column)
    has_fallen = training is not None and training.mean < -MIN_UNDERFIT_DROP
    is_low = (condition.get_mean(column) or 1) < MAX_UNDERFIT_SCORE
    return has_fallen and is_low and condition.is_evaluated


def get_true_split(condition: ConditionSummary, column: str) -> str:
    return "val" if column in condition.copied_columns else parse_column(column).split


def has_selected_epoch(condition: ConditionSummary, column: str) -> bool:
    """Return whether a run of either side ended with its best epoch on `column`'s examples."""
    assert condition.baseline
    selection_column = SELECTION_COLUMNS.get(get_true_split(condition, column))
    runs = [*condition.done.values(), *condition.baseline.done.values()]
    return any(selection_column in run.columns for run in runs)


def is_selected_on(condition: ConditionSummary, column: str) -> bool:
    """Return whether a search or early stopping of either side selected on `column`'s examples."""
    assert condition.baseline
    is_selected = condition.planned.is_selected or condition.baseline.planned.is_selected
    is_test = get_true_split(condition, column) == "test"
    return (is_selected and not is_test) or has_selected_epoch(condition, column)


def find_obstacle(condition: ConditionSummary, column: str) -> str | None:
    """Return why `column` cannot judge the comparison, as a clause with its remedy."""
    assert condition.baseline
    parsed = condition.plan.parse_column(column)
    if not parsed.sign:
        return describe_unknown_direction(parsed.metric.name)
    if has_selected_epoch(condition, column):
        return (
            f"the last {parsed.title} of a run repeats that of its best epoch, which is "
            f"optimistic. Log test_{parsed.metric.name} on other examples"
        )
    if is_selected_on(condition, column):
        return f"tuning selected on {parsed.title}. Log test_{parsed.metric.name} on other examples"
    if not (parsed.split or condition.plan.is_metric_explicit):
        return (
            f"{column} may be a training metric. If it is held out, name it val_{column}, or make "
            "it the `metric`"
        )
    return describe_mixed_scales(condition, column)


def describe_mixed_scales(condition: ConditionSummary, column: str) -> str | None:
    """Return the obstacle if only some runs of the comparison logged `column` in percent."""
    assert condition.baseline
    runs = [*condition.done.values(), *condition.baseline.done.values()]
    if len({column in run.percent_columns for run in runs if run.final.get(column)}) > 1:
        return f"some runs logged {column} as a percentage and others not. Log it as a fraction"
    return None


def find_caveats(condition: ConditionSummary, column: str) -> frozenset[Caveat]:
    difference = condition.differences.get(column)
    excludes_zero = difference is not None and difference.excludes_zero
    applies = {
        Caveat.AT_CHANCE: is_at_chance(condition, column),
        Caveat.BELOW_FLOOR: is_below_floor(condition, column),
        Caveat.MORE_DIVERGENCE: compute_excess_divergence(condition) > 0,
        Caveat.FAILS_CORRECTION: excludes_zero and condition.p_values[column] > ALPHA,
    }
    return frozenset(caveat for caveat in Caveat if applies[caveat])


def is_seed_ignored(condition: ConditionSummary) -> bool:
    """Return whether either side is one observation, for any number of seeds."""
    assert condition.baseline
    return condition.ignores_seed or condition.baseline.ignores_seed


def count_wins(condition: ConditionSummary, column: str) -> int | None:
    if is_seed_ignored(condition) or not condition.plan.capabilities.uses_seed:
        return None
    sign = condition.plan.parse_column(column).sign
    if not (sign and column in condition.differences and condition.get_paired_seeds()):
        return None
    return int((sign * condition.compute_seed_differences(column) > 0).sum())


def judge_column(condition: ConditionSummary, column: str) -> Effect:
    """Interpret one difference. Collapse and divergence are worse without a significant test."""
    assert condition.baseline
    parsed, difference = condition.plan.parse_column(column), condition.differences.get(column)
    caveats = find_caveats(condition, column)
    is_significant = condition.p_values.get(column, 1) <= ALPHA
    has_skill = has_clear_skill(condition.baseline, parsed.split, parsed.metric)
    baseline_learns = has_skill and not parsed.is_gap
    if condition.diverged_count > 1 and not condition.done and baseline_learns:
        sign = -1
    elif not difference or difference.low is None:
        sign = 0
    elif parsed.sign * difference.mean < 0:
        is_collapse = baseline_learns and has_collapsed(condition, column)
        sign = -1 if is_significant or is_collapse else 0
    else:
        is_valid = not (caveats & GAIN_ARTIFACTS or Caveat.BELOW_FLOOR in caveats)
        sign = 1 if is_significant and is_valid else 0
    obstacle = find_obstacle(condition, column) if difference else None
    return Effect(sign, is_significant, caveats, obstacle, count_wins(condition, column))


def find_reason(
    condition: ConditionSummary, column: str, effect: Effect, gap: Effect, min_effect: float | None
) -> Reason:
    """Return the first rule that applies, given the effects in `column` and in its gap."""
    assert condition.baseline
    difference = condition.differences.get(column)
    if not difference and (condition.missing_trial_count or condition.baseline.missing_trial_count):
        return Reason.UNFINISHED_TUNING
    if has_no_effect(condition):
        return Reason.IDENTICAL_RUNS
    if not difference:
        return Reason.DIVERGENCE if effect.sign else Reason.NO_PAIRS
    if effect.obstacle:
        return Reason.OBSTACLE
    if min_effect and difference.is_within(min_effect) and not condition.diverged_count:
        return Reason.WITHIN_MIN_EFFECT
    if effect.sign > 0:
        return Reason.SIGNIFICANT_GAIN
    if effect.sign < 0:
        return Reason.SIGNIFICANT_LOSS if effect.is_significant else Reason.COLLAPSE
    if difference.low is None:
        return Reason.IGNORED_SEED if is_seed_ignored(condition) else Reason.ONE_SEED
    is_behind = condition.plan.parse_column(column).sign * difference.mean < 0
    # A logged training metric is often a running mean with dropout on, which fakes a smaller gap.
    if gap.sign > 0 and condition.is_evaluated and not is_behind:
        return Reason.SMALLER_GAP
    return Reason.INVALID_GAIN if effect.is_significant else Reason.NOT_SIGNIFICANT


def choose_remedy(condition: ConditionSummary, difference: Difference) -> Remedy | None:
    """More seeds do not reduce the variance of the held-out examples that all seeds share."""
    can_add_seeds = condition.plan.capabilities.can_train and not is_seed_ignored(condition)
    if condition.missing_count or not can_add_seeds:
        return None
    is_timed = condition.candidate.data_digest in condition.plan.timed_digests
    if is_timed and difference.seed_count >= CUTOFF_COUNT:  # further seeds repeat the cut-offs
        return Remedy.MORE_PERIODS
    is_mostly_shared = difference.shared_variance > difference.seed_variance / difference.seed_count
    return Remedy.MORE_EXAMPLES if is_mostly_shared else Remedy.MORE_SEEDS


def decide_comparison(
    condition: ConditionSummary, column: str, min_effect: float | None
) -> Decision:
    split, metric, _ = condition.plan.parse_column(column)
    gap = get_gap_column(split, metric.name)
    # A condition that always diverges has no differences, but is worse in these columns.
    names = dict.fromkeys([column, gap, f"{split}_loss", *condition.differences])
    effects = {name: judge_column(condition, name) for name in names}
    reason = find_reason(condition, column, effects[column], effects[gap], min_effect)
    is_open = (
        reason.verdict in (Verdict.UNCLEAR, Verdict.GAP_ONLY)
        and column in condition.differences
        and not effects[column].caveats & GAIN_ARTIFACTS
    )
    return Decision(
        reason,
        column,
        effects,
        is_underfitting=reason.verdict is Verdict.WORSE and has_poor_fit(condition),
        is_open=is_open,
        remedy=choose_remedy(condition, condition.differences[column]) if is_open else None,
    )


def assign_verdicts(
    conditions: Sequence[ConditionSummary], column: str, min_effect: float | None
) -> None:
    """Set the p-values and decisions. Each column is its own family of comparisons."""
    compared = [c for c in conditions if c.baseline]
    for condition in compared:
        condition.p_values = {}
    for name in {name for condition in compared for name in condition.differences}:
        p_values = [c.differences[name].p_value if name in c.differences else 1.0 for c in compared]
        for condition, p_value in zip(compared, apply_holm_correction(p_values), strict=True):
            condition.p_values[name] = p_value
    for condition in compared:
        condition.decision = decide_comparison(condition, column, min_effect)
