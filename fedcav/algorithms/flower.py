"""A strategy of Flower's as the server rule. `fedcav.flower.rounds` hosts it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import ValidationInfo, field_validator

from fedcav.algorithms.base import Algorithm, Server, Update
from fedcav.flower import require_flower
from fedcav.plugins import files_of
from fedcav.settings import Settings, locate
lazy from fedcav.flower import rounds, strategies

if TYPE_CHECKING:
    from fedcav.training.local import LocalJob


class StrategySettings(Settings):
    """One of Flower's strategies."""

    strategy: str = "FedAvg"
    """A class of `flwr.serverapp.strategy`, or your subclass as `my_file.py:MyStrategy`."""
    options: dict[str, Any] = {}
    """Its keyword arguments."""

    @field_validator("strategy")
    @classmethod
    def _absolute(cls, name: str, info: ValidationInfo) -> str:
        file, _, class_name = name.rpartition(":")
        return f"{locate(Path(file), info)}:{class_name}" if file.endswith(".py") else name.strip()

    @property
    def file(self) -> Path | None:
        return Path(self.strategy.rpartition(":")[0]) if ".py:" in self.strategy else None


class Flower(StrategySettings, Algorithm):
    """A strategy from `flwr.serverapp.strategy`, or your subclass of one."""

    needs_each_update = True
    needs_clients_directly = True

    wraps: StrategySettings | None = None
    """For a wrapper, such as those for differential privacy: the strategy inside it, with its options."""
    statistics: Literal["auto", "mean", "median"] = "auto"
    """Of the clients' BatchNorm statistics, which the strategy never sees. `auto` is `median` for a robust strategy."""
    _least_updates: int = 1

    @field_validator("wraps", mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"strategy": value} if isinstance(value, str) else value

    def model_post_init(self, _: Any) -> None:
        require_flower()
        self._least_updates = strategies.least_updates(strategies.build(self))

    @property
    def source_files(self) -> list[Path]:
        return super().source_files + [
            file for one in (self, self.wraps) if one and one.file for file in files_of(one.file)
        ]

    @property
    def least_updates(self) -> int:
        return self._least_updates

    def train(self, job: LocalJob) -> None:
        job.fit(pull=rounds.proximal_mu(self, job.broadcast, job.base, job.layout))

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        return rounds.aggregate(self, current, updates, server)
