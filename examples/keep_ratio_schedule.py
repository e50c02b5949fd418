"""Curriculum dropout: the keep ratio falls linearly from 1 to `final_keep_ratio`."""

from typing import Annotated

from annotated_types import Interval

from dropexp import DropoutLayer, Regularizer


class KeepRatioSchedule(Regularizer):
    setting = "final_keep_ratio"

    class Settings:
        final_keep_ratio: Annotated[float, Interval(gt=0, le=1)] = 1.0

    def change_blocks(self, blocks):
        self.layers = []
        for depth, block in enumerate(blocks[:-1]):
            self.layers.append(DropoutLayer(1.0, self.streams[f"scheduled dropout {depth}"]))
            block.extra_layers.append(self.layers[-1])

    def start_epoch(self, network, epoch):
        fraction = epoch / self.settings.epochs
        for layer in self.layers:
            layer.keep_ratio = 1 - fraction * (1 - self.settings.final_keep_ratio)
