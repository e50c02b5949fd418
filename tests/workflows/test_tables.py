"""From a table to a starter study, and predictions for tables as users save them."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml
from helpers import make_settings, run_cli
from sklearn.preprocessing import RobustScaler

import dropexp
from dropexp.data.dataset import Dataset
from dropexp.data.encoder import fit_transform
from dropexp.data.readers.columns import read_table

QUICK = {"hidden": [16], "epochs": 15, "learning_rate": 0.02, "seeds": 1}


def make_frame(row_count=400):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.normal(size=row_count), "noise": rng.normal(size=row_count)})


@pytest.mark.parametrize(
    "create_feature",
    [
        lambda x: np.where(x > 0, 1, np.nan),
        lambda x: np.where(np.arange(len(x)) % 25, x, -999),
        lambda x: np.exp(3 * x),
        lambda x: (pd.Timestamp("2021") + pd.to_timedelta(200 * x, "D")).dt.strftime("%F"),
    ],
    ids=["informative missing", "sentinel", "heavy tail", "date"],
)
def test_defaults_learn_from_feature(create_feature):
    frame = make_frame()
    frame = frame.assign(x=create_feature(frame["x"]), label=frame["x"] > 0)
    results = dropexp.run(QUICK | {"dataset": frame, "feature_columns": ["x", "noise"]})
    assert results.summary["val_acc"][0] > 0.9
    predictions = results.predict(frame)["prediction"]
    assert predictions.dtype == bool
    assert (predictions == frame["label"]).mean() > 0.9


def test_robust_scaling_equals_scikit_learn_before_clipping():
    x = np.random.default_rng(0).lognormal(size=(50, 2))
    x[3, 1] = np.nan
    _, inputs = fit_transform(Dataset(x, np.arange(50) % 2), np.arange(50), 30, "robust")
    z = np.nan_to_num(RobustScaler().fit(x[:30]).transform(x))
    expected = np.column_stack([z / np.sqrt(1 + (z / 3) ** 2), np.isnan(x[:, 1])])
    np.testing.assert_allclose(inputs, expected, atol=1e-6)


def test_named_index_is_a_column():
    frame = make_frame(120).assign(label=np.arange(120) // 4 % 2, patient_id=np.arange(120) // 4)
    frame.set_index("patient_id").to_parquet("table.parquet")
    with pytest.raises(dropexp.InputError, match="group_column: patient_id"):
        read_table(Path("table.parquet"), make_settings())


@pytest.mark.parametrize("header", ["x,y2,label", "#x,y2,label"])
def test_leading_comments_are_skipped(header):
    comments = '# a "quote, and; separators\n#\n' * 50
    Path("t.csv").write_text(f"{comments}{header}\n1.5,2,a\n2.5,1,b\n0.5,oops,a\n")
    with pytest.raises(dropexp.InputError, match="row 104, column y2"):
        read_table(Path("t.csv"), make_settings())


def test_init_writes_a_study_that_runs_unedited():
    make_frame(60).assign(outcome=[0, 1] * 30).to_csv("my data.csv", index=False)
    assert "dropexp init 'my data.csv'" in run_cli("run", "my data.csv", status=2).stderr
    assert "--label COLUMN" in run_cli("init", "my data.csv", status=2).stderr
    run_cli("init", "my data.csv", "--label", "outcome")
    path = Path("configs/my-data.yaml")
    assert yaml.safe_load(path.read_text())["metric"] == "auc"
    summary = dropexp.run(path, set={"seeds": 1, "epochs": 1, "trials": 2}).summary
    assert summary["test_auc"].notna().tolist() == [True] * 5
    path.write_text("edited")
    assert "other content" in run_cli("init", "my data.csv", "--label", "outcome", status=2).stderr
    assert path.read_text() == "edited"


@pytest.fixture
def results():
    frame = make_frame(60).assign(
        rate=[f"{i % 30 + 2}%" for i in range(60)],
        day=pd.date_range("2021", periods=60, freq="9D").strftime("%F")[np.arange(60) * 7 % 60],
        code=["250.1", "401"] * 30,
        label=[3, 7, 7] * 20,
    )
    frame.to_csv("train.csv", index=False)
    config = {"dataset": "train.csv", "categorical_columns": ["code"], "epochs": 1}
    config["group_column"] = "off"  # rate determines the label
    return dropexp.run(QUICK | config, save_weights=True)


ROW = {"x": 0.5, "noise": 0.0, "rate": "12%", "day": "2021-03-25", "code": "250.1"}


def predict_row(results, **changes):
    return results.predict(pd.DataFrame([ROW | changes]))["probability_7"][0]


def write_workbook(sheet_count=1, **changes):
    workbook = openpyxl.Workbook()
    for index in range(sheet_count):
        sheet = workbook.create_sheet(f"part {index}")
        sheet.append(list(ROW))
        sheet.append(list((ROW | {"rate": 0.12} | changes).values()))
        sheet["C2"].number_format = "0%"
    workbook.save("new.xlsx")
    return "new.xlsx"


def test_other_spellings_give_the_same_prediction(results):
    expected = predict_row(results)
    assert predict_row(results, day="25/03/2021") == predict_row(results, code=250.1) == expected
    assert results.predict(write_workbook())["probability_7"][0] == expected
    rows = pd.DataFrame([ROW | {"code": code} for code in ("250.1", "250.10", "other")])
    known, padded, unseen = results.predict(rows)["probability_7"]
    assert padded == pytest.approx(unseen) != known


def test_ambiguous_inputs_are_rejected(results):
    rows = {"of dates": {"day": 44280}, "month first": {"day": "03/04/2021"}}
    rows |= {"may hold fractions": {"rate": 0.12}, "is a percentage": {"x": "5%"}}
    for message, changes in rows.items():
        with pytest.raises(dropexp.InputError, match=message):
            predict_row(results, **changes)
    for message, options in {
        "A2 has a formula": {"x": "=1+1"},
        "sheets": {"sheet_count": 2},
    }.items():
        with pytest.raises(dropexp.InputError, match=message):
            results.predict(write_workbook(**options))


def test_output_has_a_row_for_each_input_row_with_its_id(results):
    row = ",".join(map(str, (ROW | {"x": 500}).values()))
    Path("new.csv").write_text(f"key,{','.join(ROW)}\n007,{row}\n,,,,,\n\n=2,{row}\n")
    output = run_cli("predict", "study", "new.csv", "--id-column", "KEY")
    frame = pd.read_csv(io.StringIO(output.stdout), dtype=str, keep_default_na=False)
    assert frame["key"].tolist() == ["007", "", "'=2"]
    assert "Most values of x lie outside" in output.stderr
    assert set(results.predict("new.csv")["prediction"]) <= {3, 7}
