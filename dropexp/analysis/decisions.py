"""The record of a comparison's outcome. `verdicts.py` computes it, and every output renders it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto


class Verdict(StrEnum):
    """The outcome as users see it. docs/statistics.md defines each value."""

    BASELINE = "baseline"
    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "equivalent"
    NO_EFFECT = "no effect"
    GAP_ONLY = "gap only"
    UNCLEAR = "unclear"
    PENDING = "pending"
    NO_VERDICT = "no verdict"


class Reason(Enum):
    """The rule that decided a comparison. Each implies one verdict."""

    BASELINE = Verdict.BASELINE, "it is compared with nothing"
    UNFINISHED_TUNING = Verdict.PENDING, "a search lacks runs"
    OBSTACLE = Verdict.NO_VERDICT, "the deciding metric cannot judge it"
    WITHIN_MIN_EFFECT = Verdict.EQUIVALENT, "the whole interval is within min_effect"
    SIGNIFICANT_GAIN = Verdict.BETTER, "the gain is significant"
    SIGNIFICANT_LOSS = Verdict.WORSE, "the loss is significant"
    COLLAPSE = Verdict.WORSE, "it stays at chance, and its baseline learns"
    DIVERGENCE = Verdict.WORSE, "every run diverged, and its baseline learns"
    IDENTICAL_RUNS = Verdict.NO_EFFECT, "every run has the baseline's metrics"
    SMALLER_GAP = Verdict.GAP_ONLY, "only the gap is significantly better"
    NO_PAIRS = Verdict.UNCLEAR, "there are no finished runs to compare"
    ONE_SEED = Verdict.UNCLEAR, "one seed gives no interval"
    IGNORED_SEED = Verdict.UNCLEAR, "identical runs count once, which gives no interval"
    INVALID_GAIN = Verdict.UNCLEAR, "the gain is significant, but a caveat explains it"
    NOT_SIGNIFICANT = Verdict.UNCLEAR, "the difference is not significant"

    def __init__(self, verdict: Verdict, description: str) -> None:
        self.verdict, self.description = verdict, description


class Caveat(Enum):
    """A fact that qualifies the difference in one column."""

    AT_CHANCE = auto()  # the model learned nothing
    BELOW_FLOOR = auto()  # a constant prediction scores as well
    MORE_DIVERGENCE = auto()  # than the baseline, so its mean omits its worst runs
    FAILS_CORRECTION = auto()  # the interval excludes zero, but Holm's p-value exceeds alpha


class Remedy(Enum):
    """The change that would narrow the interval of an open comparison most."""

    MORE_SEEDS = auto()
    MORE_EXAMPLES = auto()
    MORE_PERIODS = auto()  # of a split by time


@dataclass(frozen=True)
class Effect:
    """The interpretation of the difference from the baseline in one column."""

    sign: int = 0  # 1 if it is shown to be better, -1 if worse, else 0
    is_significant: bool = False  # after the Holm correction
    caveats: frozenset[Caveat] = frozenset()
    obstacle: str | None = None  # why the column cannot judge, as a clause with its remedy
    win_count: int | None = None  # of paired seeds; None without pairs or a direction


@dataclass(frozen=True)
class Decision:
    """The verdict of one comparison, with all that explains it. The default is a baseline's."""

    reason: Reason = Reason.BASELINE
    column: str = ""  # that decided
    effects: Mapping[str, Effect] = field(default_factory=dict)  # by column
    is_underfitting: bool = False  # it is worse, and so is its fit to the training set
    is_open: bool = False  # more seeds could still decide it
    remedy: Remedy | None = None  # for an open comparison whose runs are all finished

    @property
    def verdict(self) -> Verdict:
        return self.reason.verdict

    @property
    def deciding_effect(self) -> Effect:
        """The effect in the deciding column."""
        return self.get_effect(self.column)

    def get_effect(self, column: str) -> Effect:
        """Return a neutral effect for a column that is not compared."""
        return self.effects.get(column, Effect())
