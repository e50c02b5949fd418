"""Resolving one requested combination of settings into a candidate with an id."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from dropexp.backends.base import Backend, Backends
from dropexp.core.errors import SettingConflictError
from dropexp.core.settings import Hyperparameters
from dropexp.core.version import TRAINING_VERSION
from dropexp.study.datasets import ReaderKey, StudyData
from dropexp.study.definition import RequestedCondition, Study
from dropexp.study.paths import make_portable
from dropexp.study.plan import Candidate
from dropexp.study.sampling import StudyTrials
from dropexp.study.sizes import SizeResolver, get_data_identity


class ResolvedCandidate(NamedTuple):
    """A candidate without an id, because its data may still have to be downloaded."""

    params: Hyperparameters
    requested: dict[str, Any]  # the values that resolving changed
    reader_key: ReaderKey
    identity: str  # JSON of everything but the data that determines the computation
    memory_bytes: int
    backend_key: str
    uses_code: bool


def compute_id(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class CandidateResolver:
    """Resolves each distinct combination once, as searches and baselines repeat many."""

    study: Study
    data: StudyData
    backends: Backends
    code: Mapping[str, str]  # the digest of each trainer, plug-in and command, and of `inputs`
    metric: str
    sizes: Mapping[ReaderKey, SizeResolver]
    trials: StudyTrials
    cache: dict[tuple[Any, ...], ResolvedCandidate] = field(default_factory=dict)
    skip_reasons: dict[str, None] = field(default_factory=dict)  # of invalid trials, in order

    def get_backend(self, condition: RequestedCondition) -> Backend:
        return self.backends[self.study.get_backend_key(condition.method)]

    def resolve_candidate(self, requested: RequestedCondition) -> ResolvedCandidate:
        """Fill in the defaults that depend on the data, or raise SettingConflictError."""
        settings, backend = requested.settings, self.get_backend(requested)
        reader_key, info = self.data.get_reader_key(settings), None
        if settings.get("dataset"):
            info = self.data.get_info(reader_key)
            settings = self.sizes[reader_key].resolve_sizes(settings)
        params = backend.resolve_settings(Hyperparameters(settings, requested.user_settings), info)

        identity = backend.get_identity(params, self.code)
        uses_code = bool(identity)
        if uses_code and "inputs" in self.code:
            identity["inputs"] = self.code["inputs"]
        if info:
            offsets = self.data.find_cutoff_offsets(reader_key, settings)
            identity |= get_data_identity(settings, info, offsets)
        if self.metric != "acc" and backend.selects_on_validation(params):
            identity["metric"] = self.metric

        portable = make_portable({"dataset": settings.dataset}) if info else {}
        return ResolvedCandidate(
            params=replace(params, settings=params.settings | portable),
            requested={k: v for k, v in requested.values.items() if v and v != params.values[k]},
            reader_key=reader_key,
            identity=json.dumps(backend.schema.get_identity(params, identity), sort_keys=True),
            memory_bytes=backend.estimate_resources(params, info).memory_bytes,
            backend_key=self.study.get_backend_key(requested.method),
            uses_code=uses_code,
        )

    def resolve_search(
        self, condition: RequestedCondition, seed: int | None = None
    ) -> list[ResolvedCandidate]:
        """Return the valid candidates of one seed's search, or of the one that all seeds share."""
        condition_key = self.study.get_backend_key(condition.method), *condition.values.values()
        candidates, errors = [], []
        for trial in self.trials[condition.method][seed]:
            key = (*condition_key, *trial.items())
            try:
                if key not in self.cache:
                    self.cache[key] = self.resolve_candidate(condition | trial)
                candidates.append(self.cache[key])
            except SettingConflictError as error:
                errors.append(error)
        if not candidates:
            raise errors[0]
        if errors:
            self.skip_reasons[str(errors[0])] = None
        return candidates

    def get_condition_key(self, condition: RequestedCondition) -> tuple[str, ...]:
        """Return a value that is equal for conditions of one method that need the same runs."""
        reader_key = self.data.get_reader_key(condition.settings)
        if condition.settings.get("dataset") and reader_key not in self.data.readers:
            return ()
        identities = (candidate.identity for candidate in self.resolve_search(condition))
        return condition.method, self.data.get_digest(reader_key), *identities

    def assign_id(self, resolved: ResolvedCandidate) -> Candidate:
        """Return the candidate with its id, which covers the data as it is loaded now."""
        digest, params = self.data.get_digest(resolved.reader_key), resolved.params
        return Candidate(
            params.settings,
            params.user_settings,
            id=compute_id(f'[{TRAINING_VERSION}, "{digest}", {resolved.identity}]'),
            data_digest=digest,
            inactive=self.backends[resolved.backend_key].schema.get_inactive_names(params),
            requested=resolved.requested,
            backend_key=resolved.backend_key,
            uses_code=resolved.uses_code,
        )
