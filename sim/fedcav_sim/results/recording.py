"""What a report needs beyond the tables, gathered while the timeline runs and kept in the run's folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context

from fedcav.data.frames import Frame
from fedcav_sim.engine.engine import Engine
from fedcav_sim.results.charts import STYLE
from fedcav_sim.results.pictures import coverage_map, frame_sheet
from fedcav_sim.study import Study


class Recording:
    def __init__(self, study: Study, engine: Engine) -> None:
        """Call before the engine runs."""
        self._study, self._engine = study, engine

    def save(self, folder: Path, shown: Sequence[Frame] = (), detections: Sequence[np.ndarray] = ()) -> None:
        """`detections` are the final model's, on the frames `shown`."""
        (folder / "figures").mkdir(exist_ok=True)
        if shown:
            frame_sheet(shown, self._study.classes, detections).save(folder / "figures/detections.jpeg", quality=90)
        if self._engine.network:
            with rc_context(STYLE):  # type: ignore[arg-type]
                coverage_map(self._engine.network).savefig(folder / "figures/coverage.png", dpi=140)
