"""Write the bundled sample: the first 300 training images of each Fashion-MNIST class.

dropexp data fetch fashion-mnist --from /usr/share/datasets/fashion-mnist
python scripts/make_sample.py
"""

import numpy as np

from dropexp.data.loading import SAMPLE_PATH
from dropexp.data.named import load_named_dataset
from dropexp.data.sources import FASHION_MNIST

full = load_named_dataset(FASHION_MNIST).open_dataset()
rows = np.sort(np.concatenate([np.flatnonzero(full.y == label)[:300] for label in range(10)]))
np.savez_compressed(SAMPLE_PATH, x=full.x[rows, :, :, 0], y=full.y[rows].astype(np.uint8))
