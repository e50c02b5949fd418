"""Stochastic weight averaging (Izmailov et al. 2018), at the study's learning rate."""

from dropexp import Regularizer


class WeightAveraging(Regularizer):
    setting = "swa_start"

    class Settings:
        swa_start: int | None = None  # the first epoch in the average

    @classmethod
    def resolve_settings(cls, settings, data):
        if settings.normalization == "batch":
            raise ValueError("swa_start does not recompute batch statistics. Use layer norm.")
        return settings

    def start_training(self, network):
        self.average, self.count = network.values.copy(), 0

    def end_epoch(self, network, epoch):
        if epoch >= self.settings.swa_start:
            self.count += 1
            self.average += (network.values - self.average) / self.count

    def get_evaluation_values(self, network):
        return self.average if self.count else None
