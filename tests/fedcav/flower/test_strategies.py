"""Our server rules, and Flower's strategies as algorithms, against those strategies in a plain Flower loop."""

import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fedcav.algorithms import ALGORITHMS, Server, Update
from fedcav.errors import InputError
from fedcav.layout import TensorInfo
from fedcav.seeds import stream
from fedcav.store import read_arrays, write_arrays
from fedcav.training.network import ModelCard
from fedcav_sim import load_scenario

pytest.importorskip("flwr")

from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as flwr

from fedcav.flower import private_api

PARAMETERS = (TensorInfo("conv", (4, 3, 2, 2), "kernel", "backbone"), TensorInfo("bias", (12,), "bias", "head"))
CARD = ModelCard((*PARAMETERS, TensorInfo("variance", (5,), "statistic", "backbone")), 1, 1)
COUNT, CLIENTS, ROUNDS = CARD.parameters, 7, 5
FIRST = np.concatenate([stream(0, "first").standard_normal(COUNT), np.ones(5)]).astype(np.float32)
IMAGES = [3, 50, 8, 21, 13, 1, 34]
DP = {"noise_multiplier": 0.0, "clipping_norm": 2.0, "num_sampled_clients": CLIENTS}


@pytest.fixture(autouse=True)
def _no_collections(monkeypatch):
    """Some strategies collect garbage after each reply, which would be nearly all of these tests' time."""
    monkeypatch.setattr("gc.collect", lambda: 0)


def trained(weights, number, client):
    """Clients move by different lengths, and shrink the variances fast enough to upset a server optimiser."""
    rng = stream(number, client)
    moved = 0.9 * weights[:COUNT] + rng.normal(0, 0.05 * (1 + (client + number) % CLIENTS), COUNT)
    return np.concatenate([moved, rng.uniform(0.01, 0.03, 5) / number]).astype(np.float32)


def ours(settings, images=IMAGES, rounds=ROUNDS):
    """Each version and its broadcast. Every round has a new algorithm, which knows only what was put on disk."""
    weights, broadcast, state, versions = FIRST, {}, None, []
    for number in range(1, rounds + 1):
        algorithm = ALGORITHMS[settings["name"]].model_validate(settings)
        server = Server(CARD, CLIENTS, number, stream(0, "server", number), read_arrays(state), dict(broadcast))
        updates = [Update(i, trained(weights, number, i), weights, images[i], 0, 1 + i / 4) for i in range(CLIENTS)]
        weights, broadcast = (
            np.asarray(algorithm.aggregate(weights, iter(updates), server), np.float32),
            server.broadcast,
        )
        write_arrays(state := Path("state"), server.state)
        versions.append((weights, broadcast))
    return versions


def flowers(strategy, images=IMAGES):
    """The parameters of each version, from `Strategy.start`."""

    def reply(message):
        client, content = message.metadata.dst_node_id - 10, message.content
        weights = trained(content["arrays"]["all"].numpy(), content["config"]["server-round"], client)
        metrics = MetricRecord({"num-examples": images[client], "train_loss": 1 + client / 4})
        arrays = ArrayRecord({"all": Array(weights[:COUNT])})
        return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)

    grid = SimpleNamespace(
        get_node_ids=lambda: range(10, 10 + CLIENTS),
        send_and_receive=lambda messages, timeout: [reply(m) for m in messages if m.metadata.message_type == "train"],
    )
    versions, first = [], ArrayRecord({"all": Array(FIRST[:COUNT])})
    with private_api.patched_flower(sleep=pytest.fail):
        strategy.start(grid, first, ROUNDS, evaluate_fn=lambda _, arrays: versions.append(arrays["all"].numpy()))
    return versions[1:]


def assert_same(versions, expected):
    assert len(expected) == ROUNDS and not np.allclose(expected[-1], FIRST[:COUNT], atol=0.01)
    np.testing.assert_allclose([weights[:COUNT] for weights, _ in versions], expected, rtol=0, atol=3e-6)


@pytest.mark.parametrize(
    ("settings", "strategy", "options"),
    [
        ({"name": "fedavg"}, "FedAvg", {}),
        (
            {"name": "fedavgm", "momentum": 0.9, "lr": 0.7},
            "FedAvgM",
            {"server_momentum": 0.9, "server_learning_rate": 0.7},
        ),
        ({"name": "fedadam", "lr": 0.03, "beta1": 0.9, "bias_correction": True}, "FedAdam", {"eta": 0.03}),
        ({"name": "fedyogi", "lr": 0.01, "beta1": 0.9}, "FedYogi", {}),
        ({"name": "fedadagrad"}, "FedAdagrad", {"eta": 0.02}),
        ({"name": "median"}, "FedMedian", {}),
        ({"name": "trimmed_mean", "trim": 0.3}, "FedTrimmedAvg", {"beta": 0.3}),
        ({"name": "krum", "faulty": 2}, "Krum", {"num_malicious_nodes": 2}),
        ({"name": "krum", "faulty": 1, "keep": 3}, "MultiKrum", {"num_malicious_nodes": 1, "num_nodes_to_select": 3}),
    ],
)
def test_our_rules_equal_flowers(settings, strategy, options):
    assert_same(ours(settings), flowers(getattr(flwr, strategy)(**options)))


def test_our_clipping_equals_flowers_with_equal_weights():
    """Ours never weights by images, since the noise is sized for a plain mean. Flower's wrapper lets FedAvg do so."""
    versions = ours({"name": "dpfedavg", "clip": 2, "noise": 0})
    assert_same(versions, flowers(flwr.DifferentialPrivacyServerSideFixedClipping(flwr.FedAvg(), **DP), [1] * CLIENTS))
    assert not np.allclose(versions[0][0][:COUNT], flowers(flwr.FedAvg(), [1] * CLIENTS)[0], atol=1e-3)


@pytest.mark.parametrize(
    ("strategy", "options", "is_robust"),
    [
        ("FedAvg", {"weighted_by_key": "num-examples"}, False),
        ("FedAvgM", {"server_momentum": 0.9}, False),
        ("FedProx", {"proximal_mu": 0.1}, False),
        ("FedAdam", {}, False),
        ("FedYogi", {}, False),
        ("FedAdagrad", {}, False),
        ("QFedAvg", {"client_learning_rate": 0.5, "q": 1.0}, False),
        ("FedMedian", {}, True),
        ("FedTrimmedAvg", {}, True),
        ("Krum", {"num_malicious_nodes": 1}, True),
        ("MultiKrum", {"num_nodes_to_select": 3}, True),
        ("Bulyan", {"num_malicious_nodes": 1}, True),
    ],
)
def test_a_strategy_acts_as_in_flower_and_never_on_batchnorm_statistics(strategy, options, is_robust):
    versions = ours({"name": "flower", "strategy": strategy, "options": options})
    assert_same(versions, flowers(getattr(flwr, strategy)(**options)))
    for number, (weights, _) in enumerate(versions, 1):
        sent = [trained(FIRST, number, client)[COUNT:] for client in range(CLIENTS)]
        expected = np.median(sent, 0) if is_robust else np.average(sent, 0, IMAGES)
        np.testing.assert_allclose(weights[COUNT:], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("wrapper", "options"),
    [
        ("Fixed", DP),
        ("Adaptive", {"noise_multiplier": 0.0, "num_sampled_clients": CLIENTS, "initial_clipping_norm": 1.0}),
    ],
)
def test_a_wrapper_and_the_strategy_inside_it_keep_their_state(wrapper, options):
    name = f"DifferentialPrivacyServerSide{wrapper}Clipping"
    inner = {"strategy": "FedYogi", "options": {"eta": 0.05}}
    versions = ours({"name": "flower", "strategy": name, "options": options, "wraps": inner})
    assert_same(versions, flowers(getattr(flwr, name)(flwr.FedYogi(eta=0.05), **options)))


def test_noise_follows_the_seed_and_leaves_the_global_generators_alone():
    quiet = {
        "name": "flower",
        "strategy": "DifferentialPrivacyServerSideFixedClipping",
        "wraps": "FedAvg",
        "options": DP,
    }
    noisy, before = quiet | {"options": DP | {"noise_multiplier": 3.5}}, random.getstate()
    (first, _), (again, _), (plain, _) = (ours(settings, rounds=1)[0] for settings in (noisy, noisy, quiet))
    assert np.array_equal(first, again) and random.getstate() == before
    assert np.std((first - plain)[:COUNT]) == pytest.approx(3.5 * 2 / CLIENTS, rel=0.3)


def test_a_strategy_that_another_user_saved_is_never_unpickled(monkeypatch):
    ours(settings := {"name": "flower", "strategy": "FedAdam"}, rounds=1)
    monkeypatch.setattr("fedcav.flower.signing._key", lambda: b"of another user")
    monkeypatch.setattr("pickle.loads", pytest.fail)
    server = Server(CARD, CLIENTS, 2, stream(0, "server"), read_arrays(Path("state")))
    with pytest.raises(InputError, match="saved by another user"):
        ALGORITHMS["flower"].model_validate(settings).aggregate(FIRST, iter([Update(0, FIRST, FIRST, 1, 0, 1)]), server)


def own_strategy(body, **options):
    header = "import random\nfrom flwr.serverapp.strategy import FedProx\nclass Mine(FedProx):\n"
    Path("mine.py").write_text(
        f"{header}    def configure_train(self, number, arrays, config, grid):\n        {body}\n"
    )
    return {"name": "flower", "strategy": "mine.py:Mine", "options": {"proximal_mu": 0.8, **options}}


USUAL = "super().configure_train(number, arrays, config, grid)"


def test_a_users_changing_proximal_mu_reaches_the_client_of_each_round():
    settings = own_strategy(f"self.proximal_mu /= 2; return {USUAL}")
    algorithm, pulls = ALGORITHMS["flower"].model_validate(settings), []
    for weights, broadcast in [(FIRST, {}), *ours(settings, rounds=3)]:
        fit = lambda pull: pulls.append(pull)  # noqa: E731
        algorithm.train(SimpleNamespace(broadcast=broadcast, base=weights, layout=CARD, fit=fit))
    assert pulls == [0.4, 0.2, 0.1, 0.05]
    assert algorithm.source_files == [Path("mine.py").resolve()]
    assert sorted(file.name for file in Path().iterdir()) == ["mine.py", "state"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f"config['lr'] = 0.1; return {USUAL}", "it tells the clients lr"),
        (f"return {USUAL}[:1]", "it chooses among the nodes"),
        (f"arrays.pop('bias'); return {USUAL}", "arrays other than the global model"),
        (f"self.proximal_mu = random.random(); return {USUAL}", "depends on chance"),
        (f"self.min_train_nodes = 99; return {USUAL}", "waits for more nodes"),
        ("grid.send_and_receive([])", "messages of its own"),
        ("return 1 / 0", r"mine\.py, line 5: ZeroDivisionError"),
    ],
)
def test_a_strategy_whose_wishes_would_be_ignored_is_refused(body, reason):
    with pytest.raises(InputError, match=reason):
        ours(own_strategy(body), rounds=1)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"strategy": "FedAdm"}, "Did you mean 'FedAdam'"),
        ({"strategy": "FedXgbBagging"}, "XGBoost trees"),
        ({"strategy": "DifferentialPrivacyClientSideFixedClipping", "wraps": "FedAvg"}, "ServerSide form"),
        ({"strategy": "DifferentialPrivacyServerSideFixedClipping", "options": DP}, "is a wrapper"),
        ({"strategy": "FedAdam", "wraps": "FedAvg"}, "is no wrapper"),
        ({"strategy": "FedAdam", "options": {"etta": 1}}, "Did you mean 'eta'"),
        ({"strategy": "FedAdam", "options": {"eta": "big"}}, "options.eta should be a number"),
        ({"options": {"fraction_train": 0.5}}, "clients_per_round"),
        ({"strategy": "FedTrimmedAvg", "options": {"beta": 0.7}}, "must be in the range"),
        ({"strategy": "QFedAvg"}, "client_learning_rate"),
        ({"strategy": "absent.py:Mine"}, "does not exist"),
        ({"strategy": "Bulyan", "options": {"num_malicious_nodes": 1}}, "a round needs 7 updates"),
    ],
)
def test_bad_settings_are_refused_with_the_reason(settings, reason):
    with pytest.raises(InputError, match=f"federation.*{reason}"):
        load_scenario({"federation": {"algorithm": {"name": "flower", **settings}, "clients_per_round": 4}})
