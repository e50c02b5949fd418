"""The built-in regularizers, in the order in which their hooks are called."""

from dropexp.mlp.regularizers.augmentation import Flip, InputNoise, Mixup, Shift
from dropexp.mlp.regularizers.base import Regularizer
from dropexp.mlp.regularizers.dropconnect import DropConnect
from dropexp.mlp.regularizers.dropout import Dropout, InputDropout, MonteCarlo
from dropexp.mlp.regularizers.early_stopping import EarlyStopping
from dropexp.mlp.regularizers.labels import LabelNoise, LabelSmoothing
from dropexp.mlp.regularizers.normalization import Normalization
from dropexp.mlp.regularizers.weights import L1, L2, MaxNorm, WeightDecay

REGULARIZERS: tuple[type[Regularizer], ...] = (
    *(LabelNoise, Flip, Shift, InputNoise, Mixup, LabelSmoothing),
    *(DropConnect, Normalization, Dropout, InputDropout, MonteCarlo),
    *(L1, L2, WeightDecay, MaxNorm, EarlyStopping),
)
