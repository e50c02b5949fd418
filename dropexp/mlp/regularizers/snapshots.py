"""Snapshot ensembles (Huang et al. 2017): the final networks of M cosine cycles predict together.

    rate = learning_rate · (1 + cos(π · t / T)) / 2,    in epoch t = 0 … T − 1 of a cycle

Departures: the rate changes each epoch and not each step, and it multiplies any other schedule.
Within a cycle, the current network is a member too.
"""

import math
from collections.abc import Sequence

from dropexp.core.arrays import Array
from dropexp.core.settings import Count, Role, declare_setting
from dropexp.core.settings import Settings as RunSettings
from dropexp.data.dataset import DataInfo
from dropexp.mlp.nn.network import Network
from dropexp.mlp.regularizers.base import Regularizer, check_epoch_limit


class Snapshots(Regularizer):
    """Divides the epochs into M = `snapshots` cycles, and keeps the network at the end of each."""

    setting = "snapshots"

    class Settings:
        snapshots: Count | None = declare_setting(
            None, "a number of cycles, or off", Role.REGULARIZER
        )

    @classmethod
    def resolve_settings(cls, settings: RunSettings, data: DataInfo) -> RunSettings:
        check_epoch_limit(settings, cls.setting)
        return settings

    def start_training(self, network: Network) -> None:
        count, epoch_count = self.settings.snapshots, self.settings.epochs
        self.ends = [index * epoch_count // count for index in range(count + 1)]
        self.states: list[list[Array]] = []
        self.cycle = 0

    def start_epoch(self, network: Network, epoch: int) -> None:
        self.cycle = sum(end < epoch for end in self.ends[1:])

    def change_learning_rate(self, learning_rate: float, epoch: int) -> float:
        start, end = self.ends[self.cycle : self.cycle + 2]
        return learning_rate * (1 + math.cos(math.pi * (epoch - 1 - start) / (end - start))) / 2

    def end_epoch(self, network: Network, epoch: int) -> None:
        if epoch in self.ends[:-1]:
            self.states.append(network.copy_state())

    def get_ensemble_states(self) -> Sequence[Sequence[Array]]:
        return self.states[: self.cycle]
