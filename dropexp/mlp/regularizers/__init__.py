"""The built-in regularizers, in the order in which their hooks are called."""

from dropexp.mlp.regularizers.adversarial import Adversarial
from dropexp.mlp.regularizers.augmentation import Flip, InputNoise, Mixup, Shift
from dropexp.mlp.regularizers.base import Regularizer
from dropexp.mlp.regularizers.cuts import CutMix, Cutout
from dropexp.mlp.regularizers.dropconnect import DropConnect
from dropexp.mlp.regularizers.dropout import Dropout, InputDropout, MonteCarlo
from dropexp.mlp.regularizers.early_stopping import EarlyStopping
from dropexp.mlp.regularizers.labels import LabelNoise, LabelSmoothing
from dropexp.mlp.regularizers.lookahead import Lookahead
from dropexp.mlp.regularizers.normalization import Normalization
from dropexp.mlp.regularizers.residual import Residual, StochasticDepth
from dropexp.mlp.regularizers.sam import SharpnessAware
from dropexp.mlp.regularizers.snapshots import Snapshots
from dropexp.mlp.regularizers.swa import WeightAveraging
from dropexp.mlp.regularizers.weights import L1, L2, MaxNorm, WeightDecay

REGULARIZERS: tuple[type[Regularizer], ...] = (
    *(LabelNoise, Flip, Shift, Cutout, InputNoise, CutMix, Mixup, LabelSmoothing),
    *(DropConnect, Normalization, Dropout, InputDropout, Residual, StochasticDepth, MonteCarlo),
    *(Adversarial, SharpnessAware, L1, L2, WeightDecay, MaxNorm),
    *(Lookahead, Snapshots, WeightAveraging, EarlyStopping),
)
