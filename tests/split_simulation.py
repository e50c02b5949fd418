"""Coverage over fresh data sets: least-squares classifiers, on dropexp's own splits."""

import numpy as np
from helpers import make_settings
from scipy.signal import lfilter
from simulation import make_run, summarize_conditions

from dropexp.data.dataset import Dataset
from dropexp.data.splitters import CUTOFF_COUNT, create_splitter, draw_split

PENALTIES = (0.0, 2.0)


def draw_series(rng, shape, correlation):
    noise = rng.normal(size=(shape[0] + 200, shape[1])) * np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=0)[200:]


def draw_dataset(rng, row_count, correlation):
    """The features and the noise are AR(1) series. Their scales differ, so a penalty counts."""
    series = draw_series(rng, (row_count, 21), correlation)
    x = series[:, 1:] * np.geomspace(1.5, 0.2, 20)
    y = (x[:, 0] + 2 * x[:, 10] + series[:, 0] > 0) * 1
    times = np.arange(row_count) if correlation else None
    return Dataset(x, y, cached_duplicates=np.arange(row_count), times=times)


def estimate_difference(dataset, settings, seed_count):
    conditions = [[] for _ in PENALTIES]
    units = create_splitter(dataset, settings, 0).get_unit_ids()
    split_count = seed_count if dataset.times is None else CUTOFF_COUNT  # seeds share cut-offs
    splits = [draw_split(dataset, settings, seed) for seed in range(split_count)]
    for seed in range(seed_count):
        train, val, _ = splits[seed % split_count]
        x, y = dataset.x[train], dataset.y[train] - 0.5
        for runs, penalty in zip(conditions, PENALTIES, strict=True):
            weights = np.linalg.solve(x.T @ x / len(x) + penalty * np.eye(20), x.T @ y)
            runs.append(
                make_run(seed, units[val], (dataset.x[val] @ weights > 0) == dataset.y[val])
            )
    timed_digests = [""] * (dataset.times is not None)
    summary = summarize_conditions(*conditions, timed_digests=timed_digests)
    return summary.conditions[1].differences["val_acc"]


def measure_coverage(row_count, correlation, settings, seed_count, study_count):
    """The true difference is the mean over all data sets."""
    rng = np.random.default_rng(0)
    datasets = (draw_dataset(rng, row_count, correlation) for _ in range(study_count))
    differences = [estimate_difference(each, settings, seed_count) for each in datasets]
    truth = np.mean([d.mean for d in differences])
    return np.mean([d.low <= truth <= d.high for d in differences])


def measure_time_coverage(seed_count, study_count, correlation=0.95):
    settings = make_settings(train_size=1800, val_size=200)
    return measure_coverage(2000, correlation, settings, seed_count, study_count)


def measure_fold_coverage(seed_count, study_count):
    settings = make_settings(folds=5, train_size=240, val_size=60)
    return measure_coverage(300, 0, settings, seed_count, study_count)
