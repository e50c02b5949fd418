"""Parsing and validation of configs."""

from pathlib import Path

import numpy as np
import pytest
from helpers import (
    BACKEND,
    REPOSITORY,
    SCHEMA,
    list_run_directories,
    plan_config,
    read_study,
    run_cli,
    write_study,
)
from hypothesis import given
from hypothesis import strategies as st

import dropexp
from dropexp.analysis.summary import replay_decisions
from dropexp.analysis.views import find_conditions
from dropexp.core.errors import InputError
from dropexp.store.studies import StudyStore
from dropexp.study.document import parse_assignments
from dropexp.study.templates import list_templates
from dropexp.workflows.preparation import prepare_study


def test_paths_are_relative_to_the_study_file(monkeypatch):
    write_study(seeds=1)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    run_cli("run", "../study.yaml")
    assert len(list_run_directories()) == 2


def test_every_config_is_a_template():
    configs = {path.stem: path.read_bytes() for path in REPOSITORY.glob("configs/*.yaml")}
    assert {name: file.read_bytes() for name, file in list_templates().items()} == configs


def parse_text(text, *assignments):
    Path("typed.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_study("typed.yaml", parse_assignments(assignments))[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("learning_rate: 5e-4", {"learning_rate": 0.0005}),
        ("learning_rate: '5E-4'", {"learning_rate": 0.0005}),
        ("train_size: 1.0e4", {"train_size": 10_000}),
        ("train_size: 10_000", {"train_size": 10_000}),
        ("keep_ratio: .5", {"keep_ratio": 0.5}),
        ("keep_ratio: 1", {"keep_ratio": 1.0}),
        ("hidden: 500", {"hidden": (500,)}),
        ("optimizer: Adam", {"optimizer": "adam"}),
        ("dataset: CIFAR-10", {"dataset": "cifar10"}),
        ("epochs: 010", {"epochs": 10}),
        ("epochs:\xa03", {"epochs": 3}),
        ("Learning-Rate: 1", {"learning_rate": 1.0}),
        ("flip: yes\nmax_norm: off\nl2: null", {"flip": True, "max_norm": None, "l2": 0.0}),
        ("label_column: 007", {"label_column": "007"}),
        ("\ufeffepochs: 3\r\nl2: 1\r\n", {"epochs": 3, "l2": 1.0}),
        ("---\nepochs: 3\n---\n", {"epochs": 3}),
        ("epochs: 3".encode("utf-16"), {"epochs": 3}),
        ("base: &b {epochs: 3, l1: 1}\n<<: *b\nl1: 2", {"l1": 2.0, "epochs": 3}),
        ("l1: &s 0.5\nl2: *s", {"l1": 0.5, "l2": 0.5}),
    ],
)
def test_yaml_scalars_are_parsed_by_setting_type(text, expected):
    assert repr(parse_text(text).settings) == repr(expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("epochs: 3\nl2: 0\nepochs: 4", ["epochs is set twice", "line 1", "line 3"]),
        *((f"{key}: 0.25", ["kept", "dropped", "keep_ratio"]) for key in ("dropout", "p", "rate")),
        ("sweep:\n  dropout: [0.5]", ["line 2", "dropped"]),
        ("\nlearning_rte: 1", ["typed.yaml, line 2", "Did you mean learning_rate?"]),
        ("keep_prob: 1", ["line 1", "Did you mean keep_ratio?"]),
        ("lr: 1", ["line 1", "Did you mean learning_rate?"]),
        *(
            (f"keep_ratio: {value}", ["line 1", "keep_ratio", "above 0 and at most 1"])
            for value in ("0", "1.5", ".nan", "yes", "true", "", "0,5", "1e999", "{a: 1}")
        ),
        ("sweep:\n  keep_ratio: []", ["line 2", "keep_ratio", "at least one value", "at most 1"]),
        ("sweep: {activation: [relu, none]}", ["activation cannot be none", "relu, gelu or tanh"]),
        ("header: none", ["true or false"]),
        ("optimizer: adamw", ["adam with weight_decay"]),
        ("min_effect: 2", ["0.01"]),
        ("metric: ece", ["balanced_acc"]),
        ("banana: 1", ["docs/studies.md"]),
        ("sweep: []", ["sweep cannot be"]),
        ("sweep: {seeds: [1, 2]}", ["top level"]),
        ("epochs: 2.5", ["integer"]),
        ("epochs: true", ["integer"]),
        ("mc_samples: yes", ["integer"]),
        ("l2: [0, 1]", ["under `sweep`"]),
        ("keep_ratio: [1, 0.5]", ["each hidden layer", "under `sweep`"]),
        ("keep_ratio: []", ["each hidden layer"]),
        ("\ntrain_size: 49500\nval_size: 1000", ["line 2", "train_size", "at most 50,000"]),
        ("test_size: 20000", ["at most 10,000"]),
        ("sweep: {shift: [1, 32]}", ["at most 31"]),
        ("keep_ratio: 0.5\ndropout_epochs: [30, 40]", ["line 2", "1 to 25"]),
        *((f"seeds: {value}", ["seeds cannot be"]) for value in ("0", "[1, 1]", "[-1]", "yes")),
        *(
            (f"name: {name}", ["name cannot be"])
            for name in ("../x", "/tmp/x", "a\\b", "..", "", "-x")
        ),
        ("dataset: cifar11", ["Did you mean cifar10?"]),
        ("tune: {val_size: [1, 2]}", ["cannot be tuned"]),
        ("baseline: {l2: 3}", ["no condition has l2 3"]),
        ("expect: [{metric: gap}]", ["expects nothing"]),
        ("expect: [{metric: val_acc, at_least: 98}]", ["a fraction"]),
        ("epochs: [3\nl2: 1", ["line 2", "not YAML"]),
        ("sweep:\n\tl2: [1]", ["line 2", "spaces"]),
        ("", ["holds no settings"]),
        ("l2: 1\n---\nl2: 2", ["second document"]),
        (b"name: caf\xe9", ["UTF-8"]),
    ],
)
def test_invalid_config_prints_one_error_and_writes_nothing(text, words):
    Path("typed.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    message = run_cli("run", "typed.yaml", status=2).stderr
    assert all(word in message for word in words), message
    assert message.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["typed.yaml"]


NESTED_ALIASES_YAML = "a0: &a0 [1, 1]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)
)
OVERSIZED_SWEEP_YAML = "sweep:\n" + "".join(
    f"  {k}: {list(range(1, 1001))}\n" for k in ("l1", "l2", "mixup")
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * 100_001, "over 100,000 bytes"),
        ("l2: " + "[" * 30 + "]" * 30, "nested over 20"),
        ("l2: " + "[\n " * 5000, "nested over 20"),
        ("l2: &a [*a]", "nested over 20"),
        (NESTED_ALIASES_YAML, "expands to over 100,000"),
        (OVERSIZED_SWEEP_YAML, "5,000,000,000 runs"),
        ("seeds: 1e12", "limit is 100,000"),
        ("hidden: [1e6, 1e6]", "GB of memory"),
    ],
    ids=range(8),
)
def test_config_exceeding_limits_is_rejected(text, words):
    with pytest.raises(InputError, match=words):
        prepare_study(parse_text(text), {"": BACKEND})


KEYS = st.sampled_from(
    [
        *SCHEMA,
        "name",
        "seeds",
        "sweep",
        "tune",
        "baseline",
        "expect",
        "methods",
        "trials",
        "tune_seeds",
        "metric",
        "min",
        "max",
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 2, -1, 0.5, 1e40, float("nan"), "", "off", "he", "x\0"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)


@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=2), min_size=15, max_size=15))
def test_arbitrary_config_returns_plan_or_raises_input_error(configs):
    for config in configs:
        try:
            assert plan_config(**config).conditions
        except InputError as error:
            assert str(error).endswith((".", "?"))


def test_set_option_overrides_any_key_and_sweep():
    text = "sweep: [{l2: [0, 1]}, {keep_ratio: [1, 0.25]}]"
    study = parse_text(text, "seeds=[4]", "sweep.1.keep_ratio=[1, 0.5]", "tune.l1=[1, 2]", "l2=3")
    assert (study.seeds.values, study.tune) == ([4], {"l1": [1, 2]})
    assert [(c.settings.l2, c.settings.keep_ratio) for c in study.iterate_conditions()] == [
        (3, 1),
        (3, 1),
        (3, 0.5),
    ]
    for assignment, words in ("epochs", "KEY=VALUE"), ("sweep.l2=1", "sweep.0"), ("lr=1", "--set"):
        with pytest.raises(InputError, match=words):
            parse_text(text, assignment)


def test_config_accepts_numpy_values_and_paths():
    write_study()
    study = read_study(
        {
            "dataset": Path("blobs.npz"),
            "seeds": range(2, 4),
            "sweep": {"l2": np.logspace(-2, -1, 2)},
        }
    )[0]
    assert (study.seeds.values, study.grids) == ([2, 3], [{"l2": [0.01, 0.1]}])


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("configs/*.yaml")), ids=lambda p: p.stem)
def test_shipped_configs_are_valid_and_their_expectations_match(path):
    plan = prepare_study(*read_study(path), download=False).plan
    assert plan.expect
    for line in plan.expect:
        assert find_conditions(
            replay_decisions(plan, StudyStore(Path("none")).create_run_list().read_run),
            line.where,
            "where",
        )


def test_spellings_of_one_number_are_rejected_without_an_annotation():
    def train(seed, code):
        return {"val_acc": 0.5}

    with pytest.raises(InputError, match="values 01 and 1, which are one number"):
        dropexp.run({"sweep": {"code": ["01", "1"]}}, trainer=train)
