"""Did the regularizer really help? Paired regularization studies with confidence intervals.

>>> results = dropexp.run("configs/demo.yaml")
>>> results.summary
>>> results.plot()
"""

from dropexp.core.errors import InputError
from dropexp.core.version import VERSION as __version__

# Lazy, so that workers and `--help` do not import the whole package.
lazy from dropexp.api import compare, import_runs, load, merge, run
lazy from dropexp.backends.context import Context
lazy from dropexp.mlp.nn.layers import Layer, Parameter
lazy from dropexp.mlp.regularizers.base import Regularizer
lazy from dropexp.mlp.regularizers.dropout import DropoutLayer
lazy from dropexp.results import Results

__all__ = [
    "Context",
    "DropoutLayer",
    "InputError",
    "Layer",
    "Parameter",
    "Regularizer",
    "Results",
    "__version__",
    "compare",
    "import_runs",
    "load",
    "merge",
    "run",
]
