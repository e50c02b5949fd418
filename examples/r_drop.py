"""R-Drop (Liang et al. 2021): two dropout passes over each example should agree.

It adds r_drop · (KL(p‖q) + KL(q‖p)) / 2 to the mean loss of both passes.
"""

import numpy as np
from scipy.special import log_softmax

from dropexp import Regularizer


class RDrop(Regularizer):
    setting = "r_drop"

    class Settings:
        r_drop: float = 0.0

    @classmethod
    def resolve_settings(cls, settings, data):
        if data.class_count < 2:
            raise ValueError("r_drop needs classes.")
        return settings

    def compute_divergence(self, logits):
        """Return the penalty, and its gradient by the logits of both passes."""
        log_p = log_softmax(logits, axis=1)
        log_q = np.roll(log_p, len(logits) // 2, axis=0)  # the other pass
        divergences = (np.exp(log_p) * (log_p - log_q)).sum(axis=1, keepdims=True)
        grad = np.exp(log_p) * (log_p - log_q - divergences + 1) - np.exp(log_q)
        return self.settings.r_drop * divergences.mean(), self.settings.r_drop * grad / len(logits)

    def change_gradient_function(self, compute_gradients, network):
        def compute_paired_gradients(batch):
            x, targets = np.tile(batch.x, (2, 1)), np.tile(batch.targets, (2, 1))
            return compute_gradients(
                batch.replace(x=x, targets=targets, logit_penalty=self.compute_divergence)
            )

        return compute_paired_gradients
