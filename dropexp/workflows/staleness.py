"""Comparing a stored study with its config and data as they are now."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from dropexp.analysis.checks import Check, CheckStatus, check_expectations
from dropexp.analysis.summary import Summary
from dropexp.backends.function import declare_data_settings
from dropexp.backends.user_settings import declare_argument, declare_user_setting
from dropexp.core.errors import InputError
from dropexp.core.settings import Schema
from dropexp.mlp.backend import MlpBackend
from dropexp.store.files import ABSENT, PRESENT, ProjectFiles
from dropexp.store.inputs import InputChecker, combine_inputs
from dropexp.store.runs import Run
from dropexp.store.studies import StudyStore
from dropexp.study.datasets import has_data_changed
from dropexp.study.definition import Study, parse_study
from dropexp.study.document import Document, load_document
from dropexp.study.plan import Plan


def restore_schema(plan: Plan) -> Schema:
    """Return the study's schema from its stored declarations, without executing its code."""
    builtin, user = dict(MlpBackend().schema), {}
    if not any(each.settings.get("dataset") for each in plan.candidates.values()):
        builtin |= declare_data_settings()
    networks = [each for each in plan.candidates.values() if plan.has_model(each)]
    for name in plan.user_names:
        if networks and name in builtin and name not in networks[0].user_settings:
            continue  # only another method's trainer declares it
        types = {type(c.values[name]) for c in plan.candidates.values() if name in c.values}
        annotation = types.pop() if types in ({str}, {bool}) else Any
        stored = plan.declarations[name]
        declared = declare_user_setting(stored.default, annotation, stored.role)
        user[name] = declare_argument() if stored.is_argument else declared
    return Schema(builtin, user)


def list_changed_files(
    store: StudyStore, plan: Plan, document: Document, runs: Iterable[Run]
) -> list[str]:
    """Return the inputs of `runs` that differ now. An absent file cannot be compared."""
    with suppress(InputError):
        if plan.code_digests and document.compute_code_digests() != plan.code_digests:
            return document.list_code_files() or ["the code"]
    files = ProjectFiles(store, document.directory, document.checkout)
    checker, inputs = InputChecker(files, plan.inputs, document.path), [run.inputs for run in runs]
    for each in inputs:
        checker.add_evidence(each)
    changes = checker.find_changes(combine_inputs(inputs) | plan.inputs.digests)
    return [name for name in changes if checker.get_digest(name) not in (ABSENT, PRESENT)]


class CurrentConfig:
    """A study's file, if it can be found, with the overrides that the study last ran with."""

    def __init__(self, store: StudyStore, summary: Summary, path: Path | None) -> None:
        origin, plan = store.read_origin(), summary.plan
        self.summary = summary
        self.store, self.plan, self.path = store, plan, path or origin.config
        if store.version:  # the file describes a later version
            self.path = None
        self.overrides = origin.overrides if origin.config else plan.overrides

    @cached_property
    def study(self) -> Study | None:
        if not self.path or not self.path.is_file():
            return None
        document = load_document(self.path, self.overrides)
        return parse_study(document, {"": restore_schema(self.plan)}, self.plan.capabilities)

    @cached_property
    def change(self) -> str | None:
        """The part that differs from the stored study: "settings", "code", "data" or None."""
        try:
            study = self.study
        except InputError:
            return "settings"
        if study is None or not self.plan.capabilities.can_train:
            return None
        current, stored = json.loads(json.dumps([study.to_config(), self.plan.config]))
        if current != stored:
            return "settings"
        runs = (run for each in self.summary.conditions for run in each.done.values())
        if list_changed_files(self.store, self.plan, study.document, runs):
            return "code"
        digests = {candidate.data_digest for candidate in self.plan.candidates.values()}
        return "data" if has_data_changed(study, digests, self.plan.inputs.constants) else None

    def check_summary(self) -> list[Check]:
        """Evaluate `expect`. Results of another config, code or data are undecided."""
        if self.study and self.change:
            reason = f"its {self.change} changed since it was run"
            return [Check(CheckStatus.UNDECIDED, self.plan.name, reason)]
        return check_expectations(self.summary, (self.study or self.plan).expect)
