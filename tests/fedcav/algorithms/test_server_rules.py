"""Each server rule on numbers that can be worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from fedcav.algorithms import ALGORITHMS, Server, Update
from fedcav.algorithms.aha import agreement
from fedcav.algorithms.fednova import nesterov_work
from fedcav.algorithms.fedpac import collaboration
from fedcav.layout import TensorInfo
from fedcav.runtime.variance import variance
from fedcav.training.network import ModelCard


def server(parameters=1, statistics=0, clients=2):
    tensors = TensorInfo("w", (parameters,), "bias", "head"), TensorInfo("v", (statistics,), "statistic", "head")
    return Server(ModelCard(tensors, 0, 0), clients, 1, np.random.default_rng(0))


def update(weights, images=1, staleness=0, base=0, district=0, **extras):
    weights = np.array(weights, np.float32, ndmin=1)
    extras = {name: np.array(value, ndmin=1) for name, value in extras.items()}
    return Update(0, weights, np.full_like(weights, base), images, staleness, 0.0, 1, district, extras)


def merge(name, updates, current=0, at=None, **options):
    at = at or server(len(updates[0].weights))
    return ALGORITHMS[name](**options).aggregate(np.zeros(at.card.values) + current, iter(updates), at).tolist()


def test_fedavg_weights_by_images_and_keeps_tiny_updates():
    assert merge("fedavg", [update(1, 1), update(3, 3)]) == [2.5]
    assert merge("fedavg", [update(1 + 1e-5, 7)] * 3, 1) == [np.float32(1 + 1e-5)]


def test_fedavgm_builds_momentum():
    at = server()
    assert merge("fedavgm", [update(1, 1), update(3, 3)], momentum=0) == [2.5]
    assert merge("fedavgm", [update(1)], 0, at, momentum=0.9) == [1]
    assert merge("fedavgm", [update(2)], 1, at, momentum=0.9) == pytest.approx([2.9])


@pytest.mark.parametrize(
    ("name", "moved", "squares"),
    [("fedadam", 0.00990099, 0.0199), ("fedyogi", 0.00990099, 0.02), ("fedadagrad", 0.00999001, 2)],
)
def test_adaptive_rules(name, moved, squares):
    at = server()
    options = {"lr": 0.01, "beta1": 0 if name == "fedadagrad" else 0.9}
    assert merge(name, [update(1)], 0, at, **options) == pytest.approx([moved])
    merge(name, [update(1)], 0, at, **options)
    assert at.state["squares"] == pytest.approx([squares])


def test_fednova_normalises_by_work():
    assert merge("fednova", [update(1, 1, work=2), update(3, 3, work=2)]) == pytest.approx([2.5])
    assert merge("fednova", [update(1, work=1), update(6, work=3)]) == pytest.approx([3])
    assert (nesterov_work(2, 0.9), nesterov_work(7, 0)) == pytest.approx((4.61, 7))


def test_feddyns_first_full_round_moves_twice_the_mean_change():
    assert merge("feddyn", [update(1), update(3, 9)]) == [4]
    assert merge("feddyn", [update(2)], at=server(clients=4)) == [2.5]


def test_fedasync_discounts_stale_updates():
    kind = ALGORITHMS["fedasync"]
    assert merge("fedasync", [update(1, staleness=3)], mixing=0.6) == pytest.approx([0.3])
    assert [kind(mixing=1, discount="hinge").weight(k) for k in (4, 5)] == pytest.approx([1, 1 / 11])
    assert kind(mixing=0.5, discount="constant").weight(99) == 0.5


def test_fedbuff_takes_each_change_from_its_own_base():
    assert merge("fedbuff", [update(12, base=10), update(5, staleness=3, base=1)], 10) == [12]
    assert merge("fedbuff", [update(1, 1), update(3, 3)]) == [2]


def test_contact_favours_fresh_updates_from_districts_seldom_heard():
    at = server()
    assert merge("contact", [update(2, 100), update(4, 200, staleness=3)], 0, at, momentum=0) == pytest.approx([2])
    # District 0 is at the mean of 300 images, and district 7 has none: (400 / 100)^½ = 2.
    assert merge("contact", [update(0, 50), update(3, 50, district=7)], 0, at, momentum=0) == pytest.approx([2])


def test_robust_rules_outvote_an_outlier():
    updates = [update(value) for value in (7, 0, 100, 1, 3)]
    assert [merge(name, updates)[0] for name in ("median", "trimmed_mean", "krum")] == pytest.approx([3, 11 / 3, 1])
    assert merge("krum", updates[:4], 9) == [9]


@pytest.mark.parametrize("name", ["median", "trimmed_mean", "krum", "norm_clip"])
@given(st.integers(0, 999))
def test_a_robust_rule_combines_the_changes_of_stale_updates(name, seed):
    rng = np.random.default_rng(seed)
    changes, bases, current = rng.normal(size=(7, 3)), 10 * rng.normal(size=(7, 3)), rng.normal(size=3)
    staleness = rng.integers(1, 9, 7)
    stale = [update(base + own, 1, k, base) for base, own, k in zip(bases, changes, staleness, strict=True)]
    step = np.multiply(merge(name, list(map(update, changes))), np.mean((staleness + 1) ** -0.5))
    assert merge(name, stale, current) == pytest.approx(current + step, abs=1e-4)


def test_with_nothing_trimmed_a_buffer_is_fedbuffs():
    updates = [update([4, 0.2], staleness=3, base=[1, 0.9]), update([0, 0.4], staleness=3, base=[1, 0.9])]
    merged = [merge(name, updates, [7, 0.1], server(1, 1)) for name in ("trimmed_mean", "fedbuff")]
    assert merged == [pytest.approx([7.5, 0.3])] * 2


def test_norm_clipping():
    updates = [update([0, 1]), update([2, 0], 2), update([30, 40])]
    assert merge("norm_clip", updates) == pytest.approx([(4 + 1.2) / 4, (1 + 1.6) / 4])
    assert merge("norm_clip", updates, clip=5) == pytest.approx([7 / 4, 5 / 4])
    assert merge("norm_clip", updates, clip=50) == merge("fedavg", updates)


def test_clipping_and_noise():
    assert merge("dpfedavg", [update([3, 4])], clip=1, noise=0) == pytest.approx([0.6, 0.8])
    elsewhere = replace(update([0, 0]), parts=("backbone",))
    assert merge("dpfedavg", [elsewhere], noise=3) == pytest.approx([0, 0])  # no noise on what was not sent
    assert merge("dpfedavg", [update(1, 1), update(3, 3)], clip=99, noise=0) == [2]
    assert np.std(merge("dpfedavg", [update(np.zeros(40_000))] * 5, clip=2, noise=3)) == pytest.approx(1.2, rel=0.02)


@pytest.mark.parametrize("name", sorted(ALGORITHMS.keys() - {"aha", "fedpac", "flower"}))
def test_no_rule_extrapolates_a_variance(name):
    at, weights = server(1, 1, clients=5), np.ones(2)
    for target in (0.4, 0.02, 0.02, 0.02):
        weights = merge(
            name, [update([5, target], base=weights, work=n + 1, control=0.0) for n in range(5)], weights, at
        )
        assert 0.02 - 1e-6 <= weights[1] <= 1


@given(st.integers(0, 999))
def test_fedpacs_shares_solve_its_quadratic_program(seed):
    assert collaboration(np.ones((2, 3)), np.array([1.0, 3.0]), 0) == pytest.approx([0.75, 0.25])
    rng = np.random.default_rng(seed)
    signatures, variances = rng.normal(size=(5, 4)), rng.uniform(0.1, 3, 5)
    gaps = signatures[1] - signatures
    cost, on_simplex = np.diag(variances) + gaps @ gaps.T, {"type": "eq", "fun": lambda x: x.sum() - 1}
    best = minimize(lambda x: x @ cost @ x, np.full(5, 0.2), bounds=[(0, 1)] * 5, constraints=on_simplex, tol=1e-12)
    assert collaboration(signatures, variances, 1) == pytest.approx(best.x, abs=1e-4)


def test_ahas_agreement_falls_from_one_as_maps_part():
    first, noise = np.random.default_rng(0).random((2, 60, 60))
    assert agreement(first, 3 * first + 1) == pytest.approx(1)
    assert 1 > agreement(first, first + 0.1 * noise) > agreement(first, first + noise) > abs(agreement(first, noise))


def test_model_variance_and_its_estimates():
    assert variance(np.eye(2), "linear", 0, np.array([5.0, 0])) == {"variance": 0.5, "estimate": 0.75}
    changes = np.random.default_rng(0).normal(1, 1, (4, 20_000))
    found = variance(changes, "sketch", 0, np.zeros(20_000))
    assert found["variance"] == pytest.approx(changes.var(0).sum())
    assert found["estimate"] == pytest.approx(found["variance"], rel=0.2)
