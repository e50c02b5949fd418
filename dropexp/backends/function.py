"""The backend for a user's trainer function, in any framework."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast, get_origin, get_type_hints

from dropexp.backends.base import PROCESS_BYTES, Backend, Monitor, Resources, RunFiles
from dropexp.backends.code.bundles import Bundle, load_in_worker
from dropexp.backends.context import Context, TrialPrunedError
from dropexp.backends.user_settings import OFF_VALUES, check_setting_name, declare_user_setting
from dropexp.core.errors import InputError, SettingConflictError
from dropexp.core.metrics import SPLIT_NAMES
from dropexp.core.records import Capabilities, RunResult, RunSpec
from dropexp.core.settings import (
    Hyperparameters,
    Role,
    Schema,
    Setting,
    Settings,
    collect_settings,
    is_plain,
)
from dropexp.data.dataset import DataInfo
from dropexp.data.settings import DataSettings
from dropexp.data.splits import DataSplits

VARIADIC = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


def has_dataset(settings: Settings) -> bool:
    return settings.dataset is not None


def declare_data_settings() -> dict[str, Setting]:
    """Return the data settings for a trainer, which may load its own data."""
    declared = {
        n: replace(s, applies=has_dataset) for n, s in collect_settings(DataSettings).items()
    }
    return declared | {"dataset": replace(declared["dataset"], default=None)}


def get_annotations(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the annotations that can be evaluated. The context's may be for type checkers only."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    annotations: dict[str, Any] = {}
    for name, parameter in signature.parameters.items():
        holder = type("Holder", (), {"__annotations__": {name: parameter.annotation}})
        with suppress(NameError):
            if parameter.annotation is not parameter.empty:
                annotations |= get_type_hints(holder, {}, namespace, include_extras=True)
    return annotations


class FunctionBackend(Backend):
    """Calls a trainer function, whose keyword parameters are its settings."""

    capabilities = Capabilities(can_train=True)
    exposes_validation = uses_library_threads = True

    def __init__(self, bundles: Sequence[Bundle], loaded: Sequence[Any]) -> None:
        self.bundles, [bundle], [self.function] = bundles, bundles, loaded
        self.name = f"{next(iter(bundle.modules), '')}:{getattr(self.function, '__name__', '')}"
        self.code_versions = {self.name: bundle.get_version(self.name)}
        signature = callable(self.function) and inspect.signature(
            self.function, annotation_format=Format.FORWARDREF
        )
        if not signature or not signature.parameters:
            raise InputError("the trainer must be a function whose first parameter is the context")
        self.annotations, declarations = get_annotations(self.function), {}
        self.parameters = {
            name: parameter
            for name, parameter in list(signature.parameters.items())[1:]
            if parameter.kind not in VARIADIC
            if parameter.default is parameter.empty or is_plain(parameter.default)
        }
        for name, parameter in self.parameters.items():
            check_setting_name(name, "the trainer")
            default = None if parameter.default is parameter.empty else parameter.default
            role = Role.REGULARIZER if OFF_VALUES.get(name, ...) == default else Role.CORE
            declarations[name] = declare_user_setting(default, self.annotations.get(name), role)
        self.schema = Schema(declare_data_settings(), declarations)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_backend, (self.bundles,)

    def resolve_settings(self, params: Hyperparameters, data: DataInfo | None) -> Hyperparameters:
        for name, parameter in self.parameters.items():
            if parameter.default is parameter.empty and params.user_settings[name] is None:
                raise SettingConflictError(
                    "trainer", f"the trainer's {name} has no default. Set it."
                )
        return params

    def get_identity(self, params: Hyperparameters, digests: Mapping[str, str]) -> dict[str, Any]:
        return {"trainer": digests[self.name]}

    def list_run_files(self, spec: RunSpec) -> RunFiles:
        return RunFiles(modules=list(self.bundles[0].get_local_sources()))

    def estimate_resources(self, params: Hyperparameters, data: DataInfo | None) -> Resources:
        """The model's size is unknown, so this counts only the data and its copy."""
        example_count = sum(params.settings[f"{split}_size"] for split in SPLIT_NAMES)
        data_bytes = data.byte_count + 8 * example_count * data.feature_count if data else 0
        return Resources(PROCESS_BYTES + data_bytes, cost=1)

    def train_run(self, spec: RunSpec, splits: DataSplits | None, monitor: Monitor) -> RunResult:
        arguments = {}
        for name, parameter in self.parameters.items():
            annotation, value = self.annotations.get(name), spec.user_settings[name]
            is_list = list in (annotation, get_origin(annotation), type(parameter.default))
            arguments[name] = list(value) if is_list and isinstance(value, tuple) else value
        context = Context(spec, splits, monitor)
        try:
            self.function(context, **arguments)
        except TrialPrunedError as error:
            return cast(RunResult, error.args[0])
        return context._build_result()


def load_backend(bundles: Sequence[Bundle]) -> FunctionBackend:
    return FunctionBackend(bundles, load_in_worker(bundles))
