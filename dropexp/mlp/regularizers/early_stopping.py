"""Early stopping."""

from collections.abc import Sequence

from dropexp.backends.evaluation import find_best_epoch
from dropexp.core.records import EpochMetrics
from dropexp.core.settings import Count, Role, declare_setting
from dropexp.mlp.nn.network import Network
from dropexp.mlp.regularizers.base import Regularizer


class EarlyStopping(Regularizer):
    """Stops after `patience` epochs without a better validation score, and restores the best."""

    setting = "patience"
    works_in_any_basis = True

    class Settings:
        patience: Count | None = declare_setting(
            None, "a number of epochs, 1 or more, or off", Role.REGULARIZER
        )

    def after_evaluation(self, network: Network, history: Sequence[EpochMetrics]) -> bool:
        best = find_best_epoch(history, self.metric)
        if best is history[-1]:
            self.best_state = network.copy_state()
        return bool(history[-1]["epoch"] - best["epoch"] >= self.settings.patience)

    def select_final_epoch(self, network: Network, history: Sequence[EpochMetrics]) -> EpochMetrics:
        network.set_state(self.best_state)
        return find_best_epoch(history, self.metric)
