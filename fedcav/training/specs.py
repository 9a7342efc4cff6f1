"""What a job is told. All of it imports without torch, and travels to the workers."""

from dataclasses import dataclass, field

from fedcav.algorithms import Algorithm
from fedcav.algorithms.fedavg import FedAvg
from fedcav.codecs import Codec, Fp32
from fedcav.detectors.base import Model
from fedcav.faults import Faults
from fedcav.layout import TensorInfo
from fedcav.semi.settings import SemiSettings
from fedcav.settings import TrainSettings

SERVER = -1
"""The node that is no client."""


@dataclass(frozen=True)
class TrainingConfig:
    """What all the jobs of a run have in common."""

    model: Model
    classes: tuple[str, ...]
    train: TrainSettings
    seed: int
    device: str = "cpu"
    algorithm: Algorithm = field(default_factory=FedAvg)
    semi: SemiSettings | None = None


@dataclass(frozen=True)
class JobSpec:
    """One local job."""

    client: int
    images: int
    train: TrainSettings
    progress: tuple[float, float]
    """The stretch of the run, from 0 to 1, that it stands for."""
    seed: int
    codec: Codec = field(default_factory=Fp32)
    parts: tuple[str, ...] | None = None
    """Only these are trained and sent. Default: all."""
    half_download: bool = False
    orthogonality: float = 0.0
    faults: Faults | None = None
    district: int = 0


def is_sent(algorithm: Algorithm, parts: tuple[str, ...] | None, tensor: TensorInfo) -> bool:
    return (parts is None or tensor.part in parts) and algorithm.shares(tensor)
