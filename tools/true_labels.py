"""A plug-in that gives FedSTO a teacher that is never wrong, and finds a set share of the objects.

    fedcav-sim sweep unlabelled_weather variant=fedsto federation.algorithm=tools/true_labels.py:TrueLabels \\
        federation.algorithm.recall=1,0.25
"""

import torch

from fedcav.algorithms.fedavg import FedAvg
from fedcav.data.augment import Batch
from fedcav.data.frames import IGNORED
from fedcav.training.local import LocalJob


class TrueLabels(FedAvg):
    recall: float = 1

    def train(self, job: LocalJob) -> None:
        def labelled(batch: Batch) -> Batch:
            targets = batch.targets.clone()
            targets[torch.rand(targets.shape[:2]) > self.recall] = targets.new_tensor([IGNORED, 0, 0, 0, 0])
            return batch._replace(targets=targets)

        job.terms.labeller.labelled = labelled  # type: ignore[method-assign, union-attr]
        job.fit()
