"""What a model predicts: classes or values."""

from typing import Any

from dropexp.core.tasks.base import Task
from dropexp.core.tasks.classification import Classification
from dropexp.core.tasks.regression import Regression

TASKS: frozendict[str, type[Task[Any]]] = frozendict(
    classification=Classification, regression=Regression
)

__all__ = ["TASKS", "Classification", "Regression", "Task"]
