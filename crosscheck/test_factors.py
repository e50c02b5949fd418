"""Where only seeds vary, a term's test is that of statsmodels' repeated-measures ANOVA."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.anova import AnovaRM
from statsmodels.stats.multitest import multipletests

import dropexp


def test_p_values_equal_repeated_measures_anova(tmp_path):
    frame = pd.DataFrame(product((0, 1), (0, 1), (0, 1), range(8)), columns=["a", "b", "c", "seed"])
    noise = np.random.default_rng(0).normal(0, 0.01, len(frame))
    frame["val_acc"] = frame.eval("0.5 + 0.01 * a + 0.012 * a * b + 0.01 * seed") + noise
    factors = dropexp.import_runs(frame, "grid", settings=list("abc"), results=tmp_path).factors
    table = AnovaRM(frame, "val_acc", "seed", list("abc")).fit().anova_table
    names = factors["term"].str.replace(" 1", "").str.replace(" x ", ":")
    expected = multipletests(table.loc[names, "Pr > F"], method="holm")[1]
    assert factors["p_value"].tolist() == pytest.approx(expected, rel=1e-3)
