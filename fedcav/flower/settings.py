"""The settings that name a Flower strategy. They import without Flower."""

from pathlib import Path
from typing import Any

from pydantic import ValidationInfo, field_validator

from fedcav.plugins import files_of
from fedcav.settings import Settings, locate


class StrategySettings(Settings):
    """One of Flower's strategies."""

    strategy: str = "FedAvg"
    """This names a class of `flwr.serverapp.strategy`, or your subclass as `my_file.py:MyStrategy`."""
    options: dict[str, Any] = {}
    """These keyword arguments are passed to the strategy's constructor."""

    @field_validator("strategy")
    @classmethod
    def _absolute(cls, name: str, info: ValidationInfo) -> str:
        file, _, class_name = name.rpartition(":")
        return f"{locate(Path(file), info)}:{class_name}" if file.endswith(".py") else name.strip()

    @property
    def file(self) -> Path | None:
        """The file that defines the strategy, if it is the user's own."""
        return Path(self.strategy.rpartition(":")[0]) if ".py:" in self.strategy else None


class OuterStrategySettings(StrategySettings):
    """A strategy that may wrap another."""

    wraps: StrategySettings | None = None
    """This gives the strategy inside a wrapper, with its options. Flower's strategies for differential privacy are such
    wrappers."""

    @field_validator("wraps", mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"strategy": value} if isinstance(value, str) else value

    @property
    def strategy_files(self) -> list[Path]:
        """The user's code that the two strategies run."""
        return [file for one in (self, self.wraps) if one and one.file for file in files_of(one.file)]
