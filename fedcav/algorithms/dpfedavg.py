"""Clipping with Gaussian noise (McMahan et al., 2018): x ← x + (Σ Δᵢ min(1, C / ‖Δᵢ‖) + N(0, (z C)²)) / m.

Setting one client's change to zero moves the sum by at most C, and leaves m as it is: m counts the updates that
arrived, and a rejected one is a change of zero. So each version is a Gaussian mechanism for the clients that took part
in it. BatchNorm statistics would leak unnoised, so they are never sent.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fedcav import privacy
from fedcav.algorithms.base import Server, Update, stepped
from fedcav.algorithms.fedbn import FedBn
from fedcav.layout import TensorInfo
lazy from fedcav.training.local import LocalJob

_Budget = Annotated[float, Field(gt=0, le=privacy.MOST_EPSILON)]


class DpFedAvg(FedBn):
    """Clips each change and adds noise to their plain mean. Each vehicle gets its ε, and may have a budget."""

    needs_each_update = True
    counts_rejected = True

    clip: float = Field(20, gt=0, le=1e9)
    """A change whose norm is greater than this number, C, is scaled down to it."""
    noise: float = Field(0.0005, ge=0, le=1000)
    """The noise on the sum has a standard deviation of this factor, z, times `clip`. Its norm in the mean is z C √d / m
    for d weights and m updates, so for YOLOv8n z = 1 drowns a small round. The default is too low to give any
    privacy."""
    delta: float = Field(1e-5, ge=1e-15, lt=1)
    """Each vehicle's ε is given at this probability of failure, δ."""
    budget: float | None = Field(None, gt=0, le=privacy.MOST_EPSILON)
    """A vehicle may spend this much ε, and is not asked once another round would exceed it. By default there is no
    limit."""
    budgets: dict[Annotated[int, Field(ge=0)], _Budget] = {}
    """This map gives some vehicles a budget of ε of their own, by their numbers from 0."""
    statistics: Literal["own", "initial"] = "own"
    """This chooses the BatchNorm statistics of the model that is scored and exported. They are a vehicle's own, which ε
    does not cover, or those of version 0. Training is the same with both."""

    @property
    def keeps_state(self) -> bool:  # type: ignore[override]
        return self.statistics == "own"

    @property
    def has_budgets(self) -> bool:
        """Whether any client's ε is limited."""
        return bool(self.budget or self.budgets)

    def epsilon(self, rounds: int) -> float:
        """Return the ε of a client that has taken part in so many rounds."""
        return privacy.epsilon(rounds, self.noise, self.delta)

    def most_rounds(self, client: int) -> int:
        """Return the number of rounds that this client's budget allows."""
        budget = self.budgets.get(client, self.budget)
        return privacy.rounds_within(budget, self.noise, self.delta) if budget else privacy.MOST_ROUNDS

    def shares(self, tensor: TensorInfo) -> bool:
        return tensor.kind != "statistic"

    def train(self, job: LocalJob) -> None:
        if self.keeps_state:
            super().train(job)
        else:
            job.fit()

    def aggregate(self, current: np.ndarray, updates: Iterator[Update], server: Server) -> np.ndarray:
        count = server.card.parameters
        total = np.zeros(count)
        sent = []
        for update in updates:
            change = np.subtract(update.weights[:count], current[:count], dtype=np.float64)
            total += change * (self.clip / max(self.clip, np.sqrt(np.square(change).sum())))
            sent.append(update.parts)
        is_sent = server.card.mask(lambda tensor: any(parts is None or tensor.part in parts for parts in sent))
        total += self.noise * self.clip * server.rng.standard_normal(count) * is_sent[:count]
        return stepped(current, total / len(sent), current, server.card)
