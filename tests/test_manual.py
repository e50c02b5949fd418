"""The manual documents every public name, and its tutorials run."""

import inspect
import re
import runpy
import shlex
from pathlib import Path

import pytest
import typer
import yaml
from helpers import REPOSITORY, SCHEMA, read_csv, run_cli

import dropexp
from dropexp.analysis.decisions import Verdict
from dropexp.cli import app
from dropexp.core.metric_names import METRIC_ALIASES, SIGNS
from dropexp.core.settings import STUDY_KEYS
from dropexp.report.figures import KINDS

DOCS = REPOSITORY / "docs"

# The tests have no CIFAR-10, and too little time for 30 seeds.
WITHOUT_CIFAR = [
    "dataset=fashion-mnist-sample",
    "train_size=200",
    "val_size=200",
    "seeds=2",
    "epochs=2",
]
SHORT_SEARCH = [
    "seeds=2",
    "trials=3",
    "epochs=4",
    "train_size=200",
    "val_size=200",
    "test_size=200",
]


def read_page(path):
    return (DOCS / path).read_text(encoding="utf-8")


def list_code_blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def find_undocumented(names, text):
    """Return the names that no table row has in code format."""
    rows = "\n".join(line for line in text.splitlines() if line.startswith("|"))
    return [name for name in names if not re.search(rf"`(self\.)?{name}[`(]", rows)]


def list_public_members(cls):
    return [name for name in vars(cls) if not name.startswith("_")]


def iterate_commands(command, name="dropexp"):
    if not hasattr(command, "commands"):
        yield name, command
    for child_name, child in getattr(command, "commands", {}).items():
        yield from iterate_commands(child, f"{name} {child_name}")


def test_every_setting_figure_and_verdict_is_documented():
    assert find_undocumented([*SCHEMA, *STUDY_KEYS, "absent"], read_page("studies.md")) == [
        "absent"
    ]
    assert not find_undocumented(KINDS, read_page("commands.md"))
    assert not find_undocumented(Verdict, read_page("statistics.md"))


def test_every_command_and_option_is_documented():
    introduction, *sections = read_page("commands.md").split("\n## ")
    by_title = dict(section.split("\n", 1) for section in sections)
    commands = dict(iterate_commands(typer.main.get_command(app)))
    assert commands.keys() == by_title.keys()
    for name, command in commands.items():
        options = {each for p in command.params for each in p.opts if each.startswith("--")}
        assert options - {"--results"} <= set(re.findall(r"--[\w-]+", by_title[name])), name
    assert "--results" in introduction


def test_every_public_python_name_is_documented():
    api_pages = read_page("api/studies.md") + read_page("api/extensions.md")
    rendered_names = re.findall(r"^::: dropexp\.(\w+)$", api_pages, re.MULTILINE)
    assert sorted([*rendered_names, "__version__"]) == sorted(dropexp.__all__)
    assert not find_undocumented(list_public_members(dropexp.Results), read_page("python.md"))
    for cls in dropexp.Regularizer, dropexp.Context:
        assert not find_undocumented(list_public_members(cls), read_page("extending.md"))


def test_docstrings_describe_every_parameter():
    members = [
        *(getattr(dropexp, name) for name in dropexp.__all__),
        *vars(dropexp.Results).values(),
    ]
    for function in (f for f in members if inspect.isfunction(f) and f.__name__[0] != "_"):
        arguments_section = inspect.getdoc(function).partition("Raises:")[0]
        documented = re.findall(r"^    \**(\w+):", arguments_section, re.MULTILINE)
        parameters = [p for p in inspect.signature(function).parameters if p != "self"]
        assert documented == parameters, function.__name__


def test_site_navigation_lists_every_page():
    listed_pages = re.findall(r'"([\w/-]+\.md)"', read_page("../zensical.toml"))
    pages = [page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")]
    assert sorted(listed_pages) == sorted(pages)


def test_relative_links_resolve():
    for page in [*REPOSITORY.glob("*.md"), *DOCS.rglob("*.md")]:
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                slugs = [
                    re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
                ]
                assert anchor in slugs, (page, anchor)


def test_readme_shows_the_shipped_study():
    text = dict(list_code_blocks(read_page("../README.md")))["yaml"]
    shipped = yaml.safe_load(read_page("../configs/sequential.yaml"))
    assert yaml.safe_load(text) | {"expect": shipped["expect"]} == shipped


def run_tutorial(name, overrides=()):
    """Save each block that starts with a file name, and run each command."""
    for language, text in list_code_blocks(read_page(f"tutorials/{name}.md")):
        if file_name := re.match(r"# (\w+\.(?:py|yaml))\n", text):
            Path(file_name[1]).write_text(text)
        for line in text.splitlines() if language == "sh" else ():
            program, command, *arguments = shlex.split(line)
            if program == "python":
                runpy.run_path(command)
                continue
            if command in ("run", "gradcheck"):
                arguments += [f"--set={each}" for each in overrides]
            run_cli(command, *arguments)


@pytest.mark.parametrize(
    ("name", "overrides", "expected_files"),
    [
        ("cs231n", WITHOUT_CIFAR, ["results/cs231n/gap.png", "results/scaling/loss.png"]),
        (
            "regression",
            ["epochs=2", "seeds=2"],
            ["results/friedman/residuals.png", "predictions.csv"],
        ),
        ("new-regularizer", SHORT_SEARCH, ["results/noise/tuning.png", "effects.pdf", "table.tex"]),
    ],
)
def test_tutorial_commands_write_their_files(name, overrides, expected_files):
    run_tutorial(name, overrides)
    assert all(Path(path).stat().st_size for path in expected_files)


def test_table_tutorial_decides_by_auc_and_predicts():
    run_tutorial("table", ["seeds=2", "epochs=6"])
    assert "AUC" in dropexp.load("visits").findings[0]
    predictions = read_csv("predictions.csv")
    assert list(predictions[0]) == ["prediction", "probability_healthy", "probability_ill"]
    assert (len(predictions), {row["prediction"] for row in predictions}) == (
        400,
        {"healthy", "ill"},
    )


def test_every_known_metric_name_is_documented():
    assert not find_undocumented([*METRIC_ALIASES, *SIGNS], read_page("logs.md"))
