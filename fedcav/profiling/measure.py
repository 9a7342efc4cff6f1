"""The measurement of one setting, from outside its process: at rest, in training, at rest again, and in inference."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fedcav.errors import FedcavError, InputError
from fedcav.profiling import bench
from fedcav.profiling.monitor import Sample, sampling, summarise
from fedcav.profiling.sensors import gpu_with
from fedcav.runtime.jobs import model_card
from fedcav.runtime.pool import Pool
from fedcav.runtime.specs import TrainingConfig

_PERIOD_S = 0.25
_SHORT_PHASE_SHARE = 0.25
_NO_MEMORY = ("out of memory", "can't allocate memory")  # torch's words for a GPU and for the CPU


@dataclass
class Measurement:
    """The figures of one setting, and the sensors' samples in each of its phases."""

    status: str = "measured"
    """`measured`, `out_of_memory`, or `killed`, which is how a system ends a process when memory runs out."""
    hardware: bench.Hardware | None = None
    figures: dict[str, float] = field(default_factory=dict)
    phases: dict[str, list[Sample]] = field(default_factory=dict)


def measure(config: TrainingConfig, shape: tuple[int, int], seconds: float, pool: Pool) -> Measurement:
    """Measure training for about `seconds`, and inference, on frames of this height and width.

    `pool` has one worker, which should be new, or the memory that an earlier setting left would count.
    """
    found = Measurement()
    try:
        _measure(found, config, shape, seconds, pool)
    except InputError:
        raise
    except FedcavError:
        found.status = "killed"
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(words in str(error) for words in _NO_MEMORY):
            raise
        found.status = "out_of_memory"
    return found


def _measure(found: Measurement, config: TrainingConfig, shape: tuple[int, int], seconds: float, pool: Pool) -> None:
    hardware = found.hardware = pool.submit(bench.load, config).result()
    gpus = gpu_with(hardware.gpu_uuid) if hardware.gpu_uuid else []
    origin_s = time.monotonic()
    batch = config.train.batch
    short_s = _SHORT_PHASE_SHARE * seconds

    @contextmanager
    def phase(name: str) -> Iterator[None]:
        with sampling(gpus, _PERIOD_S, origin_s) as samples:
            yield
        found.phases[name] = samples

    with phase("before"):
        time.sleep(short_s)
    steps = pool.submit(bench.warm_up, config, shape, seconds).result()
    with phase("training"):
        step = pool.submit(bench.train, config, shape, steps).result()
    with phase("after"):
        time.sleep(short_s)
    figures = {"steps": steps, "step_s": step.wall_s, "step_cpu_s": step.cpu_s, "images_per_s": batch / step.wall_s}
    if hardware.gpu_uuid:
        figures["torch_reserved_mib"] = pool.submit(bench.reserved_mib, config).result()
    with phase("inference"):
        inference = pool.submit(bench.infer, config, shape, short_s).result()
    figures |= {"latency_ms": 1000 * inference.wall_s, "inference_ms_per_image": 1000 * inference.wall_s / batch}
    figures["step_gflop"] = model_card(config, (3, *shape), pool).training_flops * batch / 1e9
    figures |= summarise(found.phases["training"])
    if "gpu_energy_j" in figures:
        figures["gpu_energy_j_per_image"] = figures["gpu_energy_j"] / (steps * batch)
    found.figures = figures
