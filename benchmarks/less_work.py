"""Time to an answer, where dropexp saves work rather than doing the same work faster."""

import tempfile
from pathlib import Path

import numpy as np
from measure import measure_commands
from scipy import stats
from workloads import (
    MISSION,
    create_directory,
    create_dropexp_command,
    create_peer_commands,
    read_summary,
    write_peer_work,
)

from dropexp.analysis.intervals import (
    SamplingVariance,
    apply_holm_correction,
    estimate_paired_difference,
)
from dropexp.core.system_resources import count_usable_cores

# From 40 seeds of the mission's sweep, in points: the effects, the SDs of a paired difference on
# the validation and the test set, and the SD that the shared test examples contribute.
EFFECTS, VAL_SD, TEST_SD, SHARED_SD = {0.5: 0.8, 0.25: 1.6}, 1.7, 1.1, 0.1
STAGES = [5, 10, 20, 40]


def measure_study(scratch, config, **options):
    command, directory = (
        create_dropexp_command(scratch, config, **options),
        create_directory(scratch),
    )
    return measure_commands([command], directory), read_summary(directory)


def print_row(name, ours, theirs, note):
    print(f"| {name} | {ours:.0f} s | {theirs:.0f} s | {theirs / ours:.2f}× | {note} |", flush=True)


def find_t_test_seeds(effect):
    """Return the seed count at which an uncorrected paired t test has 80% power."""
    return next(
        k
        for k in range(2, 999)
        if stats.nct.sf(stats.t.ppf(0.975, k - 1), k - 1, effect / VAL_SD * k**0.5) >= 0.8
    )


def simulate_sequential(study_count=2000):
    """Return the mean run count, and the probability that both comparisons are significant."""
    rng, sampling, outcomes = np.random.default_rng(0), SamplingVariance(shared=SHARED_SD**2), []
    for _ in range(study_count):
        differences = rng.normal(
            rng.normal(list(EFFECTS.values()), SHARED_SD), TEST_SD, (STAGES[-1], 2)
        ).T
        counts, p_values, is_decided = [0, 0], [1, 1], [False, False]
        for stage in STAGES:
            for i in np.flatnonzero(np.logical_not(is_decided)):
                difference = estimate_paired_difference(
                    differences[i, :stage], sampling, 0, 1 / len(STAGES)
                )
                counts[i], p_values[i] = stage, difference.p_value
            is_decided = [each <= 0.05 for each in apply_holm_correction(p_values)]
        outcomes.append((sum(counts) + max(counts), all(is_decided)))
    return np.mean(outcomes, axis=0)


def compare_time_to_decide(scratch):
    """One study's run count is random, so its measured time is scaled to the expected count."""
    config = MISSION | {"sweep": {"keep_ratio": [1.0, *EFFECTS]}}
    ours, rows = measure_study(
        scratch, config | {"seeds": {"max": STAGES[-1]}, "eval_every": config["epochs"]}
    )
    run_count, power = simulate_sequential()
    seconds = ours.seconds * run_count / sum(int(row["n"]) for row in rows)
    counts = {keep_ratio: find_t_test_seeds(effect) for keep_ratio, effect in EFFECTS.items()}
    counts[1.0] = max(counts.values())
    runs = sorted(
        [seed, keep_ratio] for keep_ratio, count in counts.items() for seed in range(count)
    )
    for eval_every in (1, config["epochs"]):
        commands = create_peer_commands(
            write_peer_work(scratch, config, runs=runs, eval_every=eval_every), count_usable_cores()
        )
        theirs = measure_commands(commands, create_directory(scratch))
        note = f"{run_count:.0f} runs for {power:.0%} power / {len(runs)} runs"
        print_row(f"deciding, peer with eval_every {eval_every}", seconds, theirs.seconds, note)


if __name__ == "__main__":
    print("| work | dropexp | other | ratio | note |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        compare_time_to_decide(Path(scratch))
