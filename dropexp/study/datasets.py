"""The data sets of a study."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dropexp.backends.code.digests import compute_digest
from dropexp.core.errors import DatasetNotFoundError, InputError
from dropexp.core.metrics import SPLIT_NAMES, get_metric
from dropexp.core.settings import Role, Settings
from dropexp.data.cache import CachedData
from dropexp.data.dataset import DataInfo, Dataset
from dropexp.data.loading import is_available, load_dataset, load_from_memory
from dropexp.data.sources import SOURCES
from dropexp.data.splits import get_split_key
from dropexp.data.splitters import CUTOFF_COUNT, TimeSplitter, draw_split
from dropexp.study.definition import Study
from dropexp.study.paths import get_portable_name
from dropexp.study.plan import Plan, get_columns_key

ReaderKey = tuple[Any, ...]  # the values of the settings that say how to read a data set


class StudyData:
    """Loads the local data sets at once, and downloads the others on request.

    A named data set's published sizes suffice to validate a study before its download.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.reader_names = [n for n, s in study.schema.builtin.items() if s.role is Role.READER]
        requested = (c.settings for c in study.iterate_conditions())
        self.readers = {
            self.get_reader_key(each): each for each in requested if each.get("dataset")
        }
        paths = {settings.dataset for settings in self.readers.values()}
        if len(set(map(get_portable_name, paths))) < len(paths):
            raise InputError(
                f"{study.get_location('dataset')}: two data sets have the same file name, so the "
                "results could not distinguish them. Rename one, or give paths below the study "
                "file's directory."
            )
        self.loaded: dict[ReaderKey, CachedData] = {}
        self.cutoff_offsets: dict[tuple[object, ...], list[float]] = {}
        self.load_datasets(key for key, each in self.readers.items() if is_available(each.dataset))

    def get_reader_key(self, settings: Settings) -> ReaderKey:
        return tuple(settings.get(name) for name in self.reader_names)

    def load_datasets(self, keys: Iterable[ReaderKey]) -> None:
        for key in keys:
            settings, document = self.readers[key], self.study.document
            if (data := document.memory_datasets.get(settings.dataset)) is not None:
                self.loaded[key] = load_from_memory(data, settings)
            else:
                self.loaded[key] = load_dataset(settings, document.directory)

    def download_missing_datasets(self) -> None:
        """Load the named data sets that are not on this machine yet."""
        self.load_datasets([key for key in self.readers if key not in self.loaded])

    def get_info(self, key: ReaderKey) -> DataInfo:
        """Return the data's sizes, which before a download are the published ones."""
        data = self.loaded.get(key)
        return data.info if data else SOURCES[self.readers[key].dataset].info

    def get_digest(self, key: ReaderKey) -> str:
        """Before a download, return the name, which matches no stored run."""
        return self.loaded[key].digest if key in self.loaded else str(next(iter(key), None) or "")

    def find_cutoff_offsets(self, key: ReaderKey, settings: Settings) -> list[float]:
        """Return the offsets of a time split with the resolved `settings`, or else none."""
        if not self.get_info(key).time_column:
            return []
        split_key = (key, get_split_key(settings, 0))
        if split_key not in self.cutoff_offsets:
            splitter = TimeSplitter(self.loaded[key].open_dataset(), settings, 0)
            offsets = splitter.find_offsets(settings.val_size, settings.test_size)
            self.cutoff_offsets[split_key] = offsets
        return self.cutoff_offsets[split_key]

    def compute_column_digests(self) -> dict[str, str]:
        """A table's names are not in its digest, but the saved weights depend on them."""
        return {
            get_columns_key(data.digest): compute_digest(
                [
                    [(c["name"].casefold(), c["categories"]) for c in columns],
                    data.metadata.get("class_names"),
                ]
            )
            for data in self.loaded.values()
            if (columns := data.metadata.get("columns"))
        }

    def get_notes(self) -> list[str]:
        """Return a line for each data set on how it was read and how it is split."""
        notes = []
        for key, settings in self.readers.items():
            absent = "not on this machine; it would be downloaded, and counts as new data."
            lines = [*self.loaded[key].notes] if key in self.loaded else [absent]
            info = self.get_info(key)
            if info.time_column:
                lines.append(
                    f"The split is by the time in {info.time_column}: each run trains on the past, "
                    "and is evaluated on what follows. `time_column: off` splits at random."
                )
            elif info.group_count:
                is_supplied = self.loaded[key].metadata.get("has_groups")
                kind = "groups" if is_supplied else "groups of identical examples"
                lines.append(f"The split keeps each of {info.group_count:,} {kind} on one side.")
            if lines:
                notes.append(f"{get_portable_name(settings.dataset)}: {' '.join(lines)}")
        return notes


def has_data_changed(study: Study, digests: set[str], inputs: dict[str, str]) -> bool:
    """Return whether a data set of `study` has a digest outside of `digests`, or is now invalid."""
    try:
        data = StudyData(study)
        columns = data.compute_column_digests().items()
        has_other_names = any(inputs.get(key, digest) != digest for key, digest in columns)
        return has_other_names or any(each.digest not in digests for each in data.loaded.values())
    except DatasetNotFoundError:
        return False
    except InputError:
        return True


def check_held_out_sets(plan: Plan, data: StudyData) -> None:
    """Raise InputError if a run's held-out set would be empty, or leave the metric undefined."""
    needs_classes = plan.metric in ("auc", "average_precision")
    loaded = {each.digest: each for each in data.loaded.values()}
    splits = {
        (c.data_digest, get_split_key(c.settings, 0)): c
        for c in plan.candidates.values()
        if c.data_digest in loaded
    }
    for candidate in splits.values():
        dataset, settings = loaded[candidate.data_digest].open_dataset(), candidate.settings
        seeds = [*plan.seeds, *plan.tune_seeds]
        if dataset.times is not None:
            seeds = list({seed % CUTOFF_COUNT: seed for seed in reversed(seeds)}.values())
        elif not (needs_classes and may_lack_class(dataset, settings)):
            continue
        for seed in seeds:
            _, *held_out = draw_split(dataset, settings, seed)
            for split, rows in zip(("val", "test"), held_out, strict=True):
                if settings[f"{split}_size"] and not len(rows):
                    raise InputError(
                        f"{settings.dataset}: every group in the {SPLIT_NAMES[split]} period also "
                        "occurs earlier. To predict the future of known groups, move group_column "
                        "to categorical_columns; to predict new groups, set `time_column: off`."
                    )
                if needs_classes and len(np.unique(dataset.y[rows])) == 1:
                    raise InputError(
                        f"{settings.dataset}: the {SPLIT_NAMES[split]} set of seed {seed} has one "
                        f"class, so its {get_metric(plan.metric).title} is undefined. "
                        f"Increase {split}_size, add examples or "
                        "groups of the rare class, or set another `metric`."
                    )


def may_lack_class(dataset: Dataset, settings: Settings) -> bool:
    """Return False where stratification guarantees two classes, which spares large data."""
    info, sizes = dataset.get_info(), filter(None, (settings.val_size, settings.test_size))
    is_stratified = settings.split == "per_seed" and not (info.val_count or info.test_count)
    minority_count = min(sizes) * (1 - info.majority_fraction)
    return not is_stratified or bool(info.group_count) or minority_count < 2 * info.class_count
