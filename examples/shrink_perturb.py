"""Shrink and perturb (Ash and Adams 2020), applied between epochs and not between data sets."""

from dropexp import Regularizer


class ShrinkPerturb(Regularizer):
    setting = "shrink"

    class Settings:
        shrink: float = 0.0  # the fraction by which the weights shrink
        perturb: float = 0.01  # the SD of the noise

    def end_epoch(self, network, epoch):
        if epoch < self.settings.epochs:
            network.weights *= 1 - self.settings.shrink
            noise = self.streams["perturb"].standard_normal(len(network.weights))
            network.weights += self.settings.perturb * noise
