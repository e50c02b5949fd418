"""The simulations of tests/simulation.py, with more studies. Run it with PYTHONPATH=tests."""

from simulation import (
    HIGH_EXAMPLE_VARIANCE,
    HIGH_SEED_VARIANCE,
    STAGES,
    measure_coverage,
    measure_false_verdicts,
    measure_group_coverage,
    measure_metric_coverage,
)

STUDY_COUNT = 2000

for name, regime in {"seeds": HIGH_SEED_VARIANCE, "examples": HIGH_EXAMPLE_VARIANCE}.items():
    for is_fixed in (True, False):
        rates = [measure_coverage(k, is_fixed, regime, STUDY_COUNT) for k in (3, 5, 20)]
        print(f"Accuracy with 3, 5, 20 seeds; variance from {name}, {is_fixed=}:", *rates)
print("Groups of 6 rows:", [measure_group_coverage(k, True, STUDY_COUNT) for k in (5, 20)])
for column, rate in measure_metric_coverage(STUDY_COUNT).items():
    print(f"{column}:", rate)
for stages in [5], STAGES:
    print(f"False verdicts, {stages=}:", measure_false_verdicts(stages, True, STUDY_COUNT))
