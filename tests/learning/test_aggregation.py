import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedcav.algorithms import Update
from fedcav.algorithms.fedasync import FedAsync
from fedcav.algorithms.fedavg import FedAvg
from fedcav.codecs.fp16 import Fp16
from fedcav.detectors.base import ModelCard

CARD = ModelCard(parameters=2, statistics=1, forward_flops=0, activation_bytes=0)


def update(weights, images=1, staleness=0):
    weights = np.array(weights, np.float32, ndmin=1)
    return Update(0, weights, np.zeros_like(weights), images, staleness, 0.0)


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=9), st.integers(0, 99))
def test_our_average_equals_flowers_fedavg(images, seed):
    from flwr.app import ArrayRecord, MetricRecord, RecordDict
    from flwr.serverapp.strategy.strategy_utils import aggregate_arrayrecords

    weights = np.random.default_rng(seed).normal(size=(len(images), 200)).astype(np.float32)
    replies = [
        RecordDict({"a": ArrayRecord([w]), "m": MetricRecord({"n": n})}) for w, n in zip(weights, images, strict=True)
    ]
    ours = FedAvg().aggregate(weights[0], map(update, weights, images), CARD)
    assert ours == pytest.approx(aggregate_arrayrecords(replies, "n").to_numpy_ndarrays()[0], abs=1e-6)


def test_fedavg_weights_by_images_and_keeps_tiny_updates():
    assert FedAvg().aggregate(np.zeros(1), iter([update(1, 1), update(3, 3)]), CARD) == [2.5]
    assert FedAvg().aggregate(np.ones(1), iter([update(1 + 1e-5, 7)] * 3), CARD) == [np.float32(1 + 1e-5)]


def test_fedasync_discounts_stale_updates():
    assert FedAsync(mixing=0.6).aggregate(np.zeros(1), iter([update(1, staleness=3)]), CARD) == pytest.approx([0.3])
    assert [FedAsync(mixing=1, discount="hinge").weight(k) for k in (4, 5)] == pytest.approx([1, 1 / 11])
    assert FedAsync(mixing=0.5, discount="constant").weight(99) == 0.5


def test_fp16_rounds_the_change_not_the_weight_and_spares_statistics():
    base, weights = np.ones(3, np.float32), np.array([1 + 1e-5, 1.1234567, 1.1234567], np.float32)
    decoded = Fp16().transmit(weights, base, CARD)
    assert (decoded[0], decoded[2], Fp16().size_bytes(CARD)) == (weights[0], weights[2], 8)
    assert 0 < abs(decoded[1] - weights[1]) < 1e-4
