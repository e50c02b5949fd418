"""Conversion between a plan and the record in study.json."""

from dropexp.core.settings import Settings
from dropexp.store.schemas import (
    ConditionRecord,
    DeclarationRecord,
    ExpectationRecord,
    PointRecord,
    StudyRecord,
)
from dropexp.study.expectations import Expectation
from dropexp.study.plan import Condition, Declaration, Plan, Point


def encode_plan(plan: Plan) -> StudyRecord:
    shared = dict(plan.points[0].candidates[0].settings)
    return StudyRecord(
        name=plan.name,
        config=plan.config,
        declarations={
            name: DeclarationRecord(
                default=each.default, role=each.role, is_variant=each.is_variant
            )
            for name, each in plan.declarations.items()
        },
        seeds=plan.seeds,
        points=[
            PointRecord(
                candidates=[each.id for each in point.candidates],
                baseline=point.baseline_index,
                is_selected=point.is_selected,
                seeds=point.seeds,
                method=point.method,
                tuned=point.tuned,
            )
            for point in plan.points
        ],
        swept=plan.swept,
        tuned=plan.tuned,
        baseline_rule=plan.baseline_rule,
        expect=[
            ExpectationRecord.model_validate(line, from_attributes=True) for line in plan.expect
        ],
        data_notes=plan.data_notes,
        metric=plan.metric,
        method_keys=plan.method_keys,
        kind=plan.kind,
        code_digests=plan.code_digests,
        overrides=plan.overrides,
        config_directory=plan.config_directory,
        min_effect=plan.min_effect,
        stages=plan.stages,
        tune_seeds=plan.tune_seeds,
        breaks_ties=plan.breaks_ties,
        settings=shared,
        conditions={
            each.id: ConditionRecord(
                data_digest=each.data_digest,
                settings={k: value for k, value in each.settings.items() if value != shared[k]},
                inactive=sorted(each.inactive),
                requested={k: value for k, value in each.requested.items() if k != "dataset"},
            )
            for each in plan.conditions.values()
        },
    )


def decode_plan(record: StudyRecord) -> Plan:
    conditions = {
        id_: Condition(
            id_,
            Settings(record.settings | each.settings),
            each.data_digest,
            frozenset(each.inactive),
            each.requested,
        )
        for id_, each in record.conditions.items()
    }
    return Plan(
        name=record.name,
        config=record.config,
        declarations={
            name: Declaration(each.default, each.role, each.is_variant)
            for name, each in record.declarations.items()
        },
        seeds=record.seeds,
        points=[
            Point(
                [conditions[id_] for id_ in point.candidates],
                point.baseline,
                point.is_selected,
                point.seeds,
                point.method,
                point.tuned,
            )
            for point in record.points
        ],
        swept=record.swept,
        tuned=record.tuned,
        baseline_rule=record.baseline_rule,
        expect=[Expectation(e.where, e.metric, e.test, e.target) for e in record.expect],
        data_notes=record.data_notes,
        metric=record.metric,
        method_keys=record.method_keys,
        kind=record.kind,
        code_digests=record.code_digests,
        overrides=record.overrides,
        config_directory=record.config_directory,
        min_effect=record.min_effect,
        stages=record.stages,
        tune_seeds=record.tune_seeds,
        breaks_ties=record.breaks_ties,
    )
