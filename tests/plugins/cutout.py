"""Cutout (DeVries and Taylor 2017): zero one random square of each preprocessed image."""

import numpy as np

from dropexp import Regularizer


class Cutout(Regularizer):
    setting = "cutout"

    class Settings:
        cutout: int = 0  # the side of the square, in pixels

    @classmethod
    def resolve_settings(cls, settings, data):
        if len(data.shape) != 3 or settings.cutout < 0:
            raise ValueError("cutout needs images, and a size of 0 or more.")
        return settings

    def draw_ranges(self, count, length):
        """Return a (count, length) mask of random ranges, which the border may clip."""
        size = self.settings.cutout
        offsets = np.arange(length) - self.streams["cutout"].integers(0, length, (count, 1))
        return (offsets >= -(size // 2)) & (offsets < size - size // 2)

    def change_batch(self, x, targets):
        images = x.reshape(len(x), *self.data.shape)
        rows, columns = (self.draw_ranges(len(x), length) for length in images.shape[1:3])
        images[rows[:, :, None] & columns[:, None, :]] = 0
        return images.reshape(x.shape), targets
