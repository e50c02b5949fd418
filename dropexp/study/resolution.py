"""Resolving the sizes of the training, validation and test sets against the data."""

from collections.abc import Sequence
from typing import Any

from dropexp.core.errors import SettingConflictError
from dropexp.core.settings import Settings
from dropexp.data.dataset import DataInfo
from dropexp.data.sources import SOURCES

MAX_DEFAULT_VAL_SIZE = 5_000
MAX_DEFAULT_TEST_SIZE = 10_000
MIN_SHARED_VAL_SIZE = 100  # a sweep may not shrink the default below this without being asked to


class SizeResolver:
    """Resolves the sizes of all conditions on one data set together, so that they stay comparable.

    By default a fifth of the pool validates, another fifth tests if needed, and the rest trains.
    """

    def __init__(
        self,
        requested: Sequence[Settings],
        data: DataInfo,
        needs_test: bool,
        has_shared_search: bool,
    ) -> None:
        self.data, self.needs_test = data, needs_test
        fifth = min(max(1, round(data.pool_size / 5)), MAX_DEFAULT_VAL_SIZE)
        sizes = {max(1, min(fifth, self.count_available_examples(each))) for each in requested}
        self.default_size = min(sizes)
        if len(sizes) > 1 and self.default_size < min(fifth, MIN_SHARED_VAL_SIZE):
            raise SettingConflictError(
                "train_size",
                f"the largest train_size leaves {self.default_size} of the {data.pool_size:,} "
                "examples for validation, and all conditions share one validation set. Reduce "
                "train_size, or set val_size.",
            )
        # A shared search must not see a test example of any run, so all need the same test set.
        held_out = {(each.split, each.val_size, each.test_size) for each in requested}
        is_one_split = len(held_out) == 1 and requested[0].split == "fixed"
        self.needs_fixed_test = has_shared_search and not data.test_count and not is_one_split
        if self.needs_fixed_test and len({each.test_size for each in requested}) > 1:
            message = "test_size cannot be swept with tune_seeds, as all runs share one test set."
            raise SettingConflictError("test_size", message)

    def count_available_examples(self, settings: Settings) -> int:
        """Return how many examples remain for each held-out set whose size is unset."""
        data = self.data
        sizes = [] if data.val_count else [settings.val_size]
        if not data.test_count and (self.needs_test or settings.test_size):
            sizes.append(settings.test_size)
        remaining = data.pool_size - settings.train_size - sum(sizes)
        return int(remaining // sizes.count(0) if 0 in sizes else data.pool_size)

    def resolve_sizes(self, settings: Settings) -> Settings:
        data, test_size = self.data, settings.test_size
        val_size = settings.val_size or data.val_count or self.default_size
        if data.test_count and settings.dataset not in SOURCES:  # the user supplied it
            test_size = test_size or data.test_count
        elif self.needs_test:
            test_size = (
                test_size or min(data.test_count, MAX_DEFAULT_TEST_SIZE) or self.default_size
            )
        drawn = {} if data.val_count else {"val_size": val_size}
        if test_size and not data.test_count:
            drawn["test_size"] = test_size
        train_size = settings.train_size or max(1, data.pool_size - sum(drawn.values()))
        is_fixed = "test_size" in drawn and (
            self.needs_fixed_test or settings.test_split == "fixed"
        )
        settings |= {"train_size": train_size, "val_size": val_size, "test_size": test_size}
        check_sizes(settings, data, {"train_size": train_size} | drawn)
        return settings | {"test_split": "fixed" if is_fixed else "per_seed"}


def check_sizes(settings: Settings, data: DataInfo, drawn: dict[str, int]) -> None:
    """`drawn` holds the sizes of the sets that come from the pool."""
    if sum(drawn.values()) > data.pool_size:
        requested = " + ".join(f"{key} {size:,}" for key, size in drawn.items())
        reason = " (tune, patience and trainers need a test set)" if "test_size" in drawn else ""
        raise SettingConflictError(
            max(drawn, key=drawn.__getitem__),
            f"{requested} is more than {settings.dataset} has{reason}. "
            f"Together they can be at most {data.pool_size:,}.",
        )
    for key, count in ("val_size", data.val_count), ("test_size", data.test_count):
        if settings[key] > count > 0:
            raise SettingConflictError(
                key, f"{key} can be at most {count:,} for {settings.dataset}."
            )
    if 0 < data.group_count < len(drawn):
        raise SettingConflictError(
            "group_column",
            f"{settings.dataset} has {data.group_count} groups, and each of the {len(drawn)} sets "
            "needs its own. Choose a group_column with more values.",
        )


def get_data_identity(settings: Settings, data: DataInfo) -> dict[str, Any]:
    """Return the identity fields of the inputs other than the settings and the data digest."""
    identity = {"splitter": "groups"} if data.group_count else {}
    if data.has_indicators and settings.preprocess == "standardize":
        identity["indicators"] = "unscaled"
    return identity
