"""A study's method as a paragraph for a paper, and the terms of its report."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dropexp.analysis.decisions import Verdict
from dropexp.analysis.summary import Summary
from dropexp.core.metrics import METRICS, SPLIT_NAMES, parse_column
from dropexp.core.settings import Role
from dropexp.core.text import format_count, format_settings, format_value
from dropexp.report.notes import describe_pairing
from dropexp.report.numbers import format_range, format_seed_counts
from dropexp.study.ablation import FULL_RECIPE
from dropexp.study.plan import Candidate, Plan

OPTIMIZERS = frozendict(adam="Adam", sgd="SGD", rmsprop="RMSprop")
NETWORK_KEYS = ("hidden", "activation", "init", "learning_rate", "momentum", "batch_size", "epochs")
VERDICT_DEFINITIONS = frozendict(
    {
        Verdict.BASELINE: "The condition that the others are compared with.",
        Verdict.BETTER: "Significantly better than the baseline on held-out examples.",
        Verdict.WORSE: "Significantly worse than the baseline on held-out examples.",
        Verdict.EQUIVALENT: "The whole interval is within the smallest effect that matters.",
        Verdict.GAP_ONLY: "The gap shrank significantly, without a significant held-out gain.",
        Verdict.NO_EFFECT: "Every run has exactly the baseline's metrics.",
        Verdict.UNCLEAR: "No significant difference. That does not show that there is none.",
        Verdict.NO_VERDICT: "The metric cannot judge this comparison.",
        Verdict.PENDING: "Tuning is not finished.",
    }
)
METRIC_DEFINITIONS = frozendict(
    acc="The fraction of examples that get the correct class.",
    balanced_acc="The mean over classes of the fraction that is recognized.",
    auc="The probability that an example of a class is ranked above one of another.",
    loss="Cross-entropy, or for regression the mean squared error, without penalties.",
    brier="The mean squared error of the predicted probabilities.",
    ece="Expected calibration error: how far confidence is from accuracy.",
    f1="The harmonic mean of precision and recall.",
    average_precision="The area under the curve of precision against recall.",
    rmse="The root mean squared error, in the target's unit.",
    mae="The mean absolute error, in the target's unit.",
    r2="The fraction of the target's variance that is explained.",
    nll="The negative log-likelihood of the predicted mean and variance.",
)


def list_definitions(summary: Summary, shown_columns: list[str]) -> dict[str, str]:
    """Return the glossary of the verdicts and metrics that the report shows."""
    verdicts = {each.verdict for each in summary.conditions}
    names = {parse_column(name.removeprefix("d_")).metric.name for name in shown_columns}
    return {
        **{str(v): text for v, text in VERDICT_DEFINITIONS.items() if v in verdicts},
        **{METRICS[name].title: text for name, text in METRIC_DEFINITIONS.items() if name in names},
        "gap": "How much better a metric is on the training examples than on held-out ones.",
        "Δ": "A condition minus its baseline, with a 95% confidence interval.",
        "best epoch": "It is selected on the validation set, so its values are optimistic.",
    }


def describe_data(summary: Summary) -> Iterator[str]:
    candidates = [c.candidate for c in summary.conditions if c.candidate.settings.get("train_size")]
    for digest in dict.fromkeys(each.data_digest for each in candidates):
        same = [each.settings for each in candidates if each.data_digest == digest]
        counts = ", ".join(
            f"{size} {title}"
            for split, title in SPLIT_NAMES.items()
            if (size := format_range((s.get(f"{split}_size", 0) for s in same), ",")) != "0"
        )
        split = (
            "a new stratified split for each seed"
            if same[0].split == "per_seed"
            else "one fixed split"
        )
        if digest in summary.plan.timed_digests:
            split = "a split by time, with up to five cut-offs"
        elif folds := same[0].get("folds"):
            split = f"{folds}-fold cross-validation"
        yield f"We used {same[0].dataset}, with {counts} examples in a run, and {split}."


def select_values(plan: Plan, candidate: Candidate, keys: Iterable[str]) -> dict[str, Any]:
    """Return the values of those `keys` that `candidate` has, and that have an effect in it."""
    active = candidate.values.keys() - candidate.inactive
    values = {key: candidate.values[key] for key in keys if key in active}
    return {key: value for key, value in values.items() if not plan.is_default(key, value)}


def describe_network(plan: Plan, candidate: Candidate) -> str:
    """Return a sentence on the built-in network, with the settings that all conditions share."""
    shared = {key: value for key, value in candidate.values.items() if key not in plan.varying}
    optional = [
        key
        for key in shared
        if plan.declarations[key].role in (Role.OPTIONAL, Role.REGULARIZER)
        and not key.startswith("test_")
    ]
    values = {k: shared[k] for k in NETWORK_KEYS if k in shared and k not in candidate.inactive}
    values |= select_values(plan, candidate, ["preprocess", *optional])
    network = "a multilayer perceptron"
    match values.pop("hidden", None):
        case ():
            network = "a linear model"
        case (width,):
            network += f" with one hidden layer of {width} units"
        case (*widths,):
            network += f" with hidden layers of {', '.join(map(str, widths))} units"
    name = OPTIMIZERS.get(shared.get("optimizer", ""))
    return f"We trained {network}{f', using {name}' if name else ''} ({format_settings(values)})."


def describe_training(summary: Summary) -> Iterator[str]:
    """Yield a sentence for each backend."""
    plan = summary.plan
    by_backend = {c.candidate.backend_key: c.candidate for c in reversed(summary.conditions)}
    for backend_key, candidate in sorted(by_backend.items()):
        if plan.has_model(candidate):
            yield describe_network(plan, candidate)
            continue
        shared = [key for key in candidate.user_settings if key not in plan.varying]
        values = format_settings(select_values(plan, candidate, shared))
        subject = f" of “{plan.get_display_name(backend_key)}”" if backend_key else ""
        details = f", with {values}" if values else ""
        yield f"The models{subject} were trained by other code{details}."


def describe_method_values(summary: Summary) -> Iterator[str]:
    """Yield the fixed values in which the methods differ."""
    plan = summary.plan
    by_method = {c.method: c for c in summary.conditions if c.method}
    for name, condition in by_method.items():
        if plan.ablated and name != FULL_RECIPE:
            continue
        keys = [k for k in plan.varying if k not in (*plan.swept, *condition.planned.tuned)]
        if values := select_values(plan, condition.candidate, keys):
            yield f"For “{plan.get_display_name(name)}” we set {format_settings(values)}."
    if plan.ablated:
        yield f"We removed ingredients by setting {format_settings(plan.config['ablate'])}."


def format_search_space(space: Mapping[str, Any]) -> str:
    def format_item(item: Any) -> str:
        if not isinstance(item, Mapping):
            return format_value(tuple(item) if isinstance(item, list) else item)
        return f"{item['min']:g} to {item['max']:g}{' (log scale)' if item['log'] else ''}"

    lists = {key: items if isinstance(items, list) else [items] for key, items in space.items()}
    return "; ".join(f"{key} over {', '.join(map(format_item, lists[key]))}" for key in lists)


def describe_search(summary: Summary) -> Iterator[str]:
    plan = summary.plan
    for key in plan.swept:
        values = dict.fromkeys(format_value(c.get_display_value(key)) for c in summary.conditions)
        yield f"We varied {key} over {', '.join(filter(None, values))}."
    if not plan.tuned:
        return
    if plan.config.get("tune"):
        yield f"For every condition we tuned {format_search_space(plan.config['tune'])}."
    for name, method in plan.config.get("methods", {}).items():
        if method.get("tune"):
            search_space = format_search_space(method["tune"])
            yield f"For “{plan.get_display_name(name)}” we tuned {search_space}."
    counts = (len(c.planned.get_first_search()) for c in summary.conditions if c.planned.tuned)
    scope = "One search for all seeds" if plan.tune_seeds else "A search for each seed"
    pruning = ", with median pruning" if any(each.is_pruned for each in plan.conditions) else ""
    if sizes := list(counts):
        count = format_range(sizes, "d")
        yield f"{scope} selected among {count} candidates by validation score{pruning}."


def runs_command(plan: Plan, candidate: Candidate) -> bool:
    config = plan.config["methods"][candidate.backend_key] if candidate.backend_key else plan.config
    return "command" in config and "command" not in candidate.user_settings


def describe_software(summary: Summary) -> Iterator[str]:
    """Yield the versions in all runs. A command's Python and NumPy need not be dropexp's."""
    versions: dict[str, None] = {}
    for condition in summary.conditions:
        is_command = runs_command(summary.plan, condition.candidate)
        for provenance in dict.fromkeys(run.provenance for run in condition.done.values()):
            parts = provenance.rpartition(", on ")[0].split(", ")
            known = (p for p in parts if not is_command or p.startswith(("dropexp ", "git ")))
            versions |= dict.fromkeys(filter(None, known))
    if versions:
        yield f"Software: {', '.join(versions)}."
    if any(runs_command(summary.plan, c.candidate) for c in summary.conditions):
        yield "The versions of the command's own libraries were not recorded."


def describe_method(view: Summary) -> str:
    """Return one paragraph on the whole study: data, training, search, seeds, test, software."""
    summary = view.study_summary
    pairing = list(describe_pairing(summary)) or [
        "A seed fixes the split, the initial weights and the batch order, so differences are "
        "paired by seed. The 95% t intervals cover the variance between seeds and "
        "the sampling variance of the held-out examples."
    ]
    stages = ", added in stages that share alpha" if summary.plan.is_sequential else ""
    sentences = [
        *describe_data(summary),
        *describe_training(summary),
        *describe_method_values(summary),
        *describe_search(summary),
        f"Each condition has {format_seed_counts(summary.conditions)}{stages}.",
        *pairing,
    ]
    if summary.comparison_count:
        sentences.append(
            f"We tested {parse_column(summary.column).title} two-sided at the 5% level, with "
            f"Holm's correction for {format_count(summary.comparison_count, 'comparison')}; the "
            "intervals are not corrected."
        )
    if len(view.conditions) < len(summary.conditions):
        shown_count, total_count = len(view.conditions), len(summary.conditions)
        sentences.append(f"This report shows {shown_count} of the {total_count} conditions.")
    return " ".join([*sentences, *describe_software(summary)])
