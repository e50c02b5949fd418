"""The examples that need PyTorch or a Jupyter kernel."""

from pathlib import Path

import nbclient
import nbformat

import dropexp

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_pytorch_convnet_learns(tmp_path):
    results = dropexp.run(
        EXAMPLES / "pytorch.yaml", set={"seeds": 1, "epochs": 4}, results=tmp_path
    )
    assert (results.summary["val_acc"] > 0.6).all()


def test_examples_run_when_pasted_into_a_notebook(tmp_path):
    names = "r_drop", "shrink_perturb", "keep_ratio_schedule"
    cells = [
        "import dropexp\nstudy = dict(dataset='fashion-mnist-sample', train_size=200, epochs=2, "
        "seeds=1)",
        *((EXAMPLES / f"{name}.py").read_text() for name in names),
        "on = dict(r_drop=1.0, shrink=0.1, final_keep_ratio=0.5)\n"
        "assert dropexp.run(study | on, plugins=[RDrop, ShrinkPerturb, "
        "KeepRatioSchedule]).complete",
    ]
    for name in "sklearn_trainer", "pytorch_trainer":
        cells += [
            (EXAMPLES / f"{name}.py").read_text(),
            "assert dropexp.run(study, trainer=train_model).complete",
        ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    for _ in range(2):  # a new kernel gives the same ids, and trains nothing
        nbclient.execute(notebook, cwd=tmp_path)
        assert len(list(tmp_path.glob("results/study/runs/*"))) == 3


def test_gradient_boosting_gets_a_paired_verdict(tmp_path):
    results = dropexp.run(EXAMPLES / "gradient_boosting.yaml", set={"seeds": 3}, results=tmp_path)
    assert (results.summary["test_acc"] > 0.6).all()
    assert results.summary["d_test_acc_low"][1:].notna().all()
