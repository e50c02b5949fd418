"""The evaluation of a study's `expect:` list."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.decisions import Caveat, Verdict
from dropexp.analysis.summary import Summary
from dropexp.analysis.verdicts import describe_mixed_scales, is_selected_on
from dropexp.analysis.views import find_conditions
from dropexp.core.errors import InputError, suggest_name
from dropexp.core.metrics import describe_unknown_direction, parse_column, round_significant
from dropexp.core.text import format_count, format_settings
from dropexp.study.expectations import Expectation


class CheckStatus(StrEnum):
    """UNDECIDED means that runs or seeds are missing, so training can still change it."""

    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Check:
    """The result of one `expect:` line for one condition."""

    status: CheckStatus
    expected: str
    measured: str


def check_expectations(summary: Summary, expectations: Sequence[Expectation]) -> list[Check]:
    """Return one check for each expectation and each condition that it matches."""
    if not expectations:
        raise InputError(
            f"{summary.plan.name} has no `expect:` list, so there is nothing to check. Add one, "
            "such as `expect: [{where: {keep_ratio: 0.25}, metric: gap, is: lower}]`."
        )
    checks = []
    for line in expectations:
        claim = f"{line.metric} {line.test.replace('_', ' ')} {line.target}"
        claim += "" if line.margin is None else f" with margin {line.margin:g}"
        for condition in find_matching_conditions(summary, line):
            status, measured = evaluate_expectation(summary, condition, line)
            checks.append(Check(status, f"{condition.label}: {claim}", measured))
    return checks


def find_matching_conditions(summary: Summary, line: Expectation) -> list[ConditionSummary]:
    """Raise InputError if `line` asks for something that the study cannot show."""
    where = f"expect: `where` with {format_settings(line.where) or 'no setting'}"
    conditions = find_conditions(summary, line.where, "expect: `where`")
    is_builtin = summary.plan.capabilities.has_builtin_metrics
    has_results = not is_builtin and any(c.done for c in conditions)
    if has_results and not any(line.metric in c.final_values for c in summary.conditions):
        raise InputError(
            f"expect: no run has {line.metric}. {suggest_name(line.metric, summary.columns)}"
        )
    if is_builtin and line.metric.startswith("test_") and line.metric not in summary.columns:
        raise InputError(f"expect: {line.metric} needs a test set. Set test_size, and run again.")
    if line.test != "is":
        return conditions
    compared = [c for c in conditions if c.baseline]
    if not compared:
        raise InputError(
            f"{where} matches only a baseline, which is compared with nothing. "
            "Use at_least or at_most for it."
        )
    is_held_out = parse_column(line.metric).split != "train"
    if is_held_out and any(is_selected_on(condition, line.metric) for condition in compared):
        raise InputError(
            f"expect: `is` cannot judge {line.metric}, because tuning or early stopping selected "
            f"on the validation set. Use test_{line.metric.removeprefix('val_')}."
        )
    return compared


def format_measurement(value: float, sign: str = "") -> str:
    return format(value, f"{sign}.3g" if 1e-15 < abs(value) < 1e-3 else f"{sign}.4f")


def evaluate_expectation(
    summary: Summary, condition: ConditionSummary, line: Expectation
) -> tuple[CheckStatus, str]:
    """Return the status, and the measurement or the reason that there is none."""
    needed = (
        [condition, condition.baseline] if line.test == "is" and condition.baseline else [condition]
    )
    if missing_count := sum(each.missing_count for each in needed):
        return CheckStatus.UNDECIDED, f"{format_count(missing_count, 'run')} not finished"
    if diverged_count := sum(each.diverged_count for each in needed):
        return CheckStatus.FAIL, f"{format_count(diverged_count, 'run')} diverged"
    if any(line.metric not in each.final_values for each in needed):
        return (
            CheckStatus.UNDECIDED,
            f"the runs have no {line.metric}; `run --force` trains them again",
        )
    if line.test == "is":
        return evaluate_direction(summary, condition, line)
    mean = round_significant(condition.get_mean(line.metric) or 0)  # so that 0.9 is at least 0.9
    holds = mean >= line.target if line.test == "at_least" else mean <= line.target
    measured = f"mean {format_measurement(mean)} over {format_count(len(condition.done), 'seed')}"
    return CheckStatus.PASS if holds else CheckStatus.FAIL, measured


def evaluate_direction(
    summary: Summary, condition: ConditionSummary, line: Expectation
) -> tuple[CheckStatus, str]:
    """Judge `is: higher` or `is: lower` by the decision, or by the interval with a `margin`."""
    assert condition.baseline
    if obstacle := describe_mixed_scales(condition, line.metric):
        return CheckStatus.UNDECIDED, obstacle
    difference = condition.differences.get(line.metric)
    if not difference or difference.low is None or difference.high is None:
        return CheckStatus.UNDECIDED, "an interval needs two seeds or more in both conditions"
    measured = "{} ({} to {}) against {}".format(
        *(
            format_measurement(each, "+")
            for each in (difference.mean, difference.low, difference.high)
        ),
        condition.baseline.label,
    )
    effect = condition.decision.get_effect(line.metric)
    sign = summary.plan.parse_column(line.metric).sign
    if not sign:
        if line.margin is not None:
            raise InputError(f"expect: {describe_unknown_direction(line.metric)}.")
        holds = effect.is_significant and (difference.mean > 0) == (line.target == "higher")
        return CheckStatus.PASS if holds else CheckStatus.FAIL, measured
    if line.margin is not None:
        worst = difference.low if sign > 0 else -difference.high
        return CheckStatus.PASS if worst >= -line.margin else CheckStatus.FAIL, measured
    expected_effect = sign * (1 if line.target == "higher" else -1)
    if line.metric == summary.column and condition.verdict is Verdict.EQUIVALENT:
        return CheckStatus.FAIL, f"{measured}; it is within min_effect"
    if effect.sign == expected_effect:
        return CheckStatus.PASS, measured
    if expected_effect > 0 and effect.caveats & {Caveat.AT_CHANCE, Caveat.BELOW_FLOOR}:
        measured += "; it stays at chance"
    elif Caveat.FAILS_CORRECTION in effect.caveats:
        measured += "; not significant after the correction for multiple comparisons"
    return CheckStatus.FAIL, measured
