import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedcav.codecs import CODECS
from fedcav.layout import Layout, TensorInfo


def layout(*sizes, statistics=0):
    tensors = [TensorInfo(str(index), (size,), "bias", "head") for index, size in enumerate(sizes)]
    return Layout((*tensors, TensorInfo("v", (statistics,), "statistic", "head")))


def sent(name, change, state=None, seed=0, sizes=None, **options):
    change = np.array(change, np.float32)
    shape, rng = layout(*sizes or [len(change)]), np.random.default_rng(seed)
    return CODECS[name](**options).transmit(change, 0 * change, shape, rng, {} if state is None else state)


def test_sizes():
    options = {"topk": {"share": 0.1}, "partial": {"parts": ["head"]}, "secagg": {"clients": 4}}
    sizes = {
        name: kind(**options.get(name, {})).size_bytes(layout(1000, 24, statistics=10)) - 40
        for name, kind in CODECS.items()
    }
    assert sizes == {
        "fp32": 4096,
        "fp16": 2048,
        "int8": 1032,
        "qsgd": 1032,
        "topk": 824,
        "partial": 4096,
        "secagg": 768 + 2304,
    }


@pytest.mark.parametrize(("clients", "values", "expansion"), [(2**10, 2**20, 1.73), (2**14, 2**24, 1.98)])
def test_secure_aggregation_has_the_published_expansion(clients, values, expansion):
    assert CODECS["secagg"](clients=clients).size_bytes(layout(values)) / (2 * values) == pytest.approx(
        expansion, abs=0.01
    )


@pytest.mark.parametrize("name", ["fp16", "int8", "qsgd", "topk", "secagg"])
def test_a_lossy_codec_changes_parameters_but_spares_statistics_and_zeros(name):
    shape, rng = layout(50, 50, statistics=9), np.random.default_rng(0)
    base, change = rng.random((2, 109), np.float32)
    change[:50] = 0
    received = CODECS[name]().transmit(base + change, base, shape, rng, {})
    assert (
        (received != base + change).reshape(-1)[[*range(50), *range(100, 109)]].sum()
        == 0
        < (received != base + change).sum()
    )


def test_fp16_rounds_the_change_not_the_weight():
    weights = np.array([1 + 1e-5], np.float32)
    assert CODECS["fp16"]().transmit(weights, np.ones(1, np.float32), layout(1), None, {}) == weights


@given(st.integers(0, 99))
def test_int8_is_within_half_a_level_of_each_tensor(seed):
    change = np.random.default_rng(seed).normal(size=(2, 40)) * [[1], [1e-4]]
    error = np.abs(sent("int8", change.ravel(), sizes=[40, 40]).reshape(2, 40) - change)
    assert (error.max(1) <= np.abs(change).max(1) / 127 / 2 * 1.001).all()


def test_qsgd_is_unbiased_and_exact_on_its_levels():
    assert sent("qsgd", [3, -4], levels=5).tolist() == [3, -4]
    change = np.random.default_rng(0).normal(size=8)
    draws = sent("qsgd", np.tile(change, 20_000), levels=2, bucket=8).reshape(-1, 8)
    assert draws.mean(0) == pytest.approx(change, abs=0.02)
    assert draws.var(0).sum() <= min(8 / 4, 8**0.5 / 2) * np.square(change).sum()


def test_top_k_sends_in_the_end_all_that_it_held_back():
    state = {}
    assert [sent("topk", change, state, share=0.3).tolist() for change in ([3, -1, 2], [0, 0, 0])] == [
        [3, 0, 0],
        [0, 0, 2],
    ]
    changes, state = np.random.default_rng(0).normal(size=(9, 50)), {}
    assert sum(sent("topk", change, state) for change in changes) + sum(state.values()) == pytest.approx(
        changes.sum(0), abs=1e-5
    )
