"""What is learned, and how it is scored. The rest of the code knows a task only as a `Task`."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny

from fedcav.components import one_of
from fedcav.data.arrays import ArrayDataset
from fedcav.tasks.base import Score, Task
from fedcav.tasks.metric import Metric
from fedcav.tasks.supervised import SupervisedTask

__all__ = ["AnyMetrics", "AnyTask", "ArrayDataset", "Metric", "Score", "SupervisedTask", "Task"]

AnyTask = Annotated[
    Annotated[SerializeAsAny[SupervisedTask], one_of(SupervisedTask, {})] | None,
    BeforeValidator(lambda value: None if value == "detection" else value),
]
AnyMetrics = Annotated[
    list[Annotated[SerializeAsAny[Metric], one_of(Metric, {})]],
    BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value or []),
]
