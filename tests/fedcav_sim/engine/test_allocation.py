import numpy as np
import pytest
from scipy.optimize import minimize

from fedcav.errors import InputError
from fedcav_sim.engine.allocators import Allocation, Work
from fedcav_sim.engine.protocols.barrier import Barrier
from support import CLEAR, INSTANT, ROOT, Bench, slow_box, standing, timeline

MB = 10**6
SHANNON = {
    **{"name": "shannon", "sites": [[0, 0]], "bandwidth_hz": 1e6, "exponent": 3, "reference_loss_db": 30},
    **{"vehicle_power_dbm": 20, "site_power_dbm": 40, "noise_dbm_hz": -140},
}
"""A vehicle at 100 m has an SNR of 10 over the whole uplink."""
NETWORKS = {
    "shannon": {"link": SHANNON},
    "cell": {"cell": {"sites": [[0, 0]], "antenna_gain_db": -10}, "rsu": "off", **CLEAR},
    "rsu": {"cell": "off", "rsu": {"sites": [[0, 0]], "association_s": 0}, **CLEAR},
    "measured": {"measured": {"up": 4, "shared": True}},
}
VREM = f"{ROOT}/examples/plugins/allocator.py:Vrem"


@pytest.fixture
def simulation_of(dataset):
    def simulation_of(network, places_m, overrides=None):
        tracks = [place if isinstance(place, dict) else standing(place) for place in places_m]
        return timeline(slow_box(dataset) | {"network": network, "duration_s": 99}, overrides, tracks)

    return simulation_of


@pytest.fixture
def attempts_of(simulation_of):
    return lambda *given: simulation_of(*given).run().tables["attempts"].sort_values(["start_s", "vehicle"])


def uploads(network, allocations, place_m=100, target=-1):
    """The rate in Mbit/s and the power drawn of uploads that run side by side."""
    bench = Bench([standing(place_m, until_s=4)] * 4 + [standing(0, until_s=4)], network)
    bench.run(0.5)
    flows = [bench.air.send(vehicle, target, 10**10, Allocation(**given)) for vehicle, given in enumerate(allocations)]
    bench.run(1)
    before = np.array([bench.air.usage(flow) for flow in flows])
    bench.run(2)
    used = [bench.air.usage(flow) for flow in flows] - before
    return used[:, 0] * 8 / MB, used[:, 2]


def test_band_and_power_follow_shannon():
    rates_mbps, watts = uploads(NETWORKS["shannon"], [{"band_share": 0.25, "power_dbm": 10}, {"band_share": 0.5}, {}])
    assert rates_mbps == pytest.approx([np.log2(1 + 4) / 4, np.log2(1 + 20) / 2, np.log2(1 + 40) / 4], rel=1e-4)
    assert watts == pytest.approx([0.01, 0.1, 0.1])


@pytest.mark.parametrize("link", NETWORKS)
def test_a_share_is_reserved_and_too_many_are_scaled_down(link):
    whole, quarter, tenth = (uploads(NETWORKS[link], [{"band_share": share}])[0][0] for share in (1, 0.25, 0.1))
    assert whole == pytest.approx(uploads(NETWORKS[link], [{}])[0][0], rel=1e-4)
    assert tenth < quarter < whole <= 4.001 * quarter
    assert uploads(NETWORKS[link], [{"band_share": 0.25}, {}])[0][0] == pytest.approx(quarter, rel=1e-4)
    assert uploads(NETWORKS[link], [{"band_share": 0.9}] * 4)[0] == pytest.approx([quarter] * 4, rel=1e-4)


@pytest.mark.parametrize(
    ("link", "target", "lowered", "watts"),
    [
        ("cell", -1, {"cell": NETWORKS["cell"]["cell"] | {"vehicle_power_dbm": 13}}, 1.65),
        ("rsu", -1, {"rsu": NETWORKS["rsu"]["rsu"] | {"power_dbm": 13}}, 1.1),
        ("rsu", 4, {"v2v": {"power_dbm": 13}}, 2.1),
    ],
)
def test_less_power_gives_the_rate_of_a_weaker_radio_and_draws_less(link, target, lowered, watts):
    def mbps(network, given):
        return uploads(network, [given] * 2, 900 if link == "cell" else 140, target)

    network = NETWORKS[link]
    rates_mbps, drawn_w = mbps(network, {"power_dbm": 13})
    assert rates_mbps == pytest.approx(mbps(network | lowered, {})[0], rel=0.002)
    assert 0 < rates_mbps[0] < 0.9 * mbps(network, {})[0][0]
    assert drawn_w == pytest.approx([watts] * 2)
    assert mbps(network, {"power_dbm": 23})[0] == pytest.approx(mbps(network, {})[0])
    assert not mbps(network, {"power_dbm": -60})[0].any()


def test_a_roadside_unit_keeps_airtime_for_its_downloads():
    bench = Bench([standing(50)] * 2, NETWORKS["rsu"] | {"rsu": NETWORKS["rsu"]["rsu"] | INSTANT})
    alone_mbps = bench.lone_mbps()[0]
    flows = bench.air.send(0, -1, 10**9, Allocation(band_share=1)), bench.air.send(-1, 1, 10**9)
    bench.run(1.5)
    assert [8 * bench.air.usage(flow).moved_bytes / MB for flow in flows] == pytest.approx([alone_mbps / 2] * 2, 1e-4)


def test_frequency_and_the_time_of_upload_act_and_are_recorded(attempts_of):
    network = {"measured": {"up": 8, "send_w": 2}}
    usual = attempts_of(network, [0])
    work = {"0": {"allocation": {"frequency_share": 0.5, "upload_after_s": 20}}}
    (row,) = attempts_of(network, [0], {"fleet.work": work}).itertuples()
    assert (usual["train_s"].item(), usual["compute_j"].item()) == (4, 40)
    assert (row.train_s, row.compute_j, row.waiting_s, row.end_s, row.radio_j) == (8, 10, 11, 21, 2)
    assert (row.frequency_share, row.upload_after_s) == (0.5, 20)
    assert np.isnan(row.band_share)
    assert "band_share" not in usual


@pytest.mark.parametrize("seed", range(3))
def test_equal_finish_reaches_scipys_optimum(attempts_of, seed):
    rng = np.random.default_rng(seed)
    places_m = rng.uniform(40, 160, 5).round()
    work = {str(vehicle): {"epochs": int(rng.integers(1, 6))} for vehicle in range(5)}
    keys = {"federation.allocation": "equal_finish", "fleet.work": work, "federation.deadline_s": None}
    attempts = attempts_of(NETWORKS["shannon"], places_m, keys)
    ready_s = (attempts["download_s"] + attempts["train_s"]).to_numpy()

    def ends_s(shares):
        return ready_s + 8 / (shares * np.log2(1 + 10 * (100 / places_m) ** 3 / shares))

    rules = [{"type": "ineq", "fun": lambda x: x[5] - ends_s(x[:5])}, {"type": "eq", "fun": lambda x: x[:5].sum() - 1}]
    bounds = [(1e-3, 1)] * 5 + [(0, None)]
    best = minimize(lambda x: x[5], [0.2] * 5 + [99], method="SLSQP", bounds=bounds, constraints=rules, tol=1e-9)
    assert best.success
    assert attempts["band_share"].tolist() == pytest.approx(best.x[:5], abs=1e-3)
    assert attempts["end_s"].tolist() == pytest.approx([best.fun] * 5, rel=1e-3)
    assert best.fun < ends_s(0.2).max()


@pytest.mark.parametrize("link", NETWORKS)
def test_standing_vehicles_finish_together_and_sooner_than_with_equal_shares(attempts_of, link):
    keys = {"fleet.work": {"0": {"epochs": 2}}}
    equal, together = (
        attempts_of(NETWORKS[link], [100, 60, 140], keys | {"federation.allocation": name})
        for name in ("equal", "equal_finish")
    )
    assert equal["band_share"].tolist() == pytest.approx([1 / 3] * 3, abs=1e-6)
    assert together["band_share"].sum() == pytest.approx(1, abs=1e-5)
    assert np.ptp(together["end_s"]) < (0.05 if link == "rsu" else 0.001) * together["end_s"].max()
    assert together["end_s"].max() < equal["end_s"].max()


def test_equal_finish_lets_no_straggler_make_the_others_late(attempts_of):
    keys = {"federation.allocation": "equal_finish", "federation.deadline_s": 20}
    attempts = attempts_of(NETWORKS["shannon"], [60, 80, 290], keys)
    assert attempts["outcome"].tolist() == ["aggregated", "aggregated", "deadline"]
    assert attempts["band_share"].isna().tolist() == [False, False, True]
    assert np.ptp(attempts["end_s"][:2]) < 0.01


def test_equal_finish_can_plan_with_fading_that_lasts(attempts_of):
    network = NETWORKS["shannon"] | {"fading": {"name": "nakagami", "coherence_s": 100}}
    keys = {"federation.allocation": {"name": "equal_finish", "knows_fading": True}}
    assert np.ptp(attempts_of(network, [100, 60, 80], keys)["end_s"]) < 0.01


@pytest.mark.parametrize("name", ["equal", "equal_finish"])
def test_each_site_has_its_own_band_and_async_leaves_those_at_work_theirs(attempts_of, name):
    network = {"link": SHANNON | {"sites": [[0, 0], [1000, 0]]}}
    keys = {"federation.allocation": name, "federation.mode": "async", "federation.period_s": 0}
    attempts = attempts_of(network, [50, 130, 900], keys)
    later = attempts[attempts["start_s"] > 0]
    assert set(zip(later["vehicle"], later["band_share"], strict=True)) == {(0, 0.5), (1, 0.5), (2, 1)}


def test_a_decision_overrules_the_policy_key_by_key(simulation_of):
    simulation = simulation_of(NETWORKS["shannon"], [100, 100], {"federation.allocation": "equal"})
    simulation.next_decision()
    simulation.decide({0: Work(allocation=Allocation(power_dbm=10)), 1: Work(allocation=Allocation(band_share=0.25))})
    attempts = simulation.run().tables["attempts"].sort_values("vehicle")
    assert attempts["band_share"].tolist() == [0.5, 0.25]
    assert attempts["upload_s"].tolist() == pytest.approx([16 / np.log2(3), 32 / np.log2(41)], abs=1e-5)


def test_a_control_with_no_radio_ignores_the_band(attempts_of):
    attempts = attempts_of(
        NETWORKS["shannon"], [100, 60], {"federation.allocation": "equal_finish", "control": "ideal"}
    )
    assert attempts["outcome"].tolist() == ["aggregated"] * 2
    assert not attempts["upload_s"].any()


@pytest.mark.parametrize(
    ("network", "keys", "allocation", "reason"),
    [
        ("ideal", {}, {"band_share": 0.5}, "an ideal network has no band"),
        ("ideal", {}, {"power_dbm": 0}, "no transmit power"),
        ({"measured": {"up": 8}}, {}, {"band_share": 0.5}, "measured.shared"),
        (NETWORKS["measured"], {}, {"power_dbm": 0}, "measured rates do not follow"),
        (NETWORKS["shannon"], {}, {"power_dbm": 21}, "at most 20 dBm"),
        (CLEAR, {"federation.mode": "gossip"}, {"band_share": 0.5}, "contend for the air"),
    ],
)
def test_an_allocation_with_no_meaning_is_refused(attempts_of, network, keys, allocation, reason):
    with pytest.raises(InputError, match=f"fleet.work: vehicle 0 was allocated .*{reason}"):
        attempts_of(network, [50, 60], keys | {"fleet.work": {"0": {"allocation": allocation}}})


@pytest.mark.parametrize("answer", ["None", "[]", "[0.5]", "{0: None}"])
def test_what_an_allocator_returns_is_checked(attempts_of, tmp_path, answer):
    head = "from fedcav_sim.engine.allocators import Allocator\nclass Odd(Allocator):\n"
    (tmp_path / "odd.py").write_text(f"{head} def allocate(self, chosen): return {answer}")
    with pytest.raises(InputError, match=r"federation.allocation: .*Odd' should return an Allocation"):
        attempts_of(NETWORKS["shannon"], [50], {"federation.allocation": f"{tmp_path}/odd.py:Odd"})


@pytest.fixture
def policy_of(tmp_path):
    def policy_of(answer):
        head = "from fedcav_sim.engine.allocators import Allocation, Allocator\nclass Mine(Allocator):\n"
        (tmp_path / "mine.py").write_text(f"{head} def allocate(self, chosen): return {answer}")
        return {"federation.allocation": f"{tmp_path}/mine.py:Mine"}

    return policy_of


def test_a_wrong_value_is_refused_with_its_place(attempts_of, policy_of):
    with pytest.raises(InputError, match=r"mine.py, line 3: Allocation.band_share = 2: .*less than or equal to 1"):
        attempts_of(NETWORKS["shannon"], [50], policy_of("[Allocation(band_share=2)]"))


@pytest.mark.parametrize("rates", ["chosen.up_bps", "chosen.upload_bps()"])
def test_a_policy_that_reads_rates_runs_under_the_controls(attempts_of, policy_of, rates):
    keys = policy_of(f"[Allocation(band_share=one) for one in {rates} / {rates}.sum()]")
    mobile, matched, ideal = (
        attempts_of(NETWORKS["shannon"], [100, 60], keys | {"control": name}) for name in ("none", "matched", "ideal")
    )
    assert sorted(matched["band_share"]) == sorted(mobile["band_share"]) != [0.5, 0.5]
    assert ideal["outcome"].tolist() == ["aggregated"] * 2


def test_an_upload_has_the_outage_of_its_own_share_of_the_band():
    network = {"link": SHANNON | {"least_sinr_db": 9}, "fading": "rayleigh"}
    bench = Bench([standing(100, until_s=301)] * 4, network)
    flows = [bench.air.send(vehicle, -1, 10**10, Allocation(band_share=0.25)) for vehicle in range(4)]
    bench.run(300)
    outage = np.mean([bench.air.usage(flow).uncovered_s for flow in flows]) / 300
    assert outage == pytest.approx(1 - np.exp(-(10**0.9) / 40), abs=0.04)


def test_a_report_does_not_wait_for_the_slot_of_the_update(simulation_of):
    work = {"0": {"allocation": {"upload_after_s": 20}}}
    simulation = simulation_of({"measured": {"up": 8}}, [0], {"fleet.work": work})
    reported_s = []

    def script(attempt):
        barrier = Barrier(simulation.testbed, 1)
        barrier._lifted.succeed()
        yield from barrier.report(attempt, 4)
        reported_s.append(simulation.testbed.env.time_s)
        yield from attempt.upload(MB)

    simulation._dispatcher.script = script
    assert simulation.run().tables["attempts"]["end_s"].tolist() == [21]
    assert reported_s[0] < 1


def test_a_gossiping_vehicle_looks_for_its_peer_when_its_slot_has_come(attempts_of):
    leaving = {t: (20 + 100 * max(0, t - 8), 0) for t in range(100)}
    keys = {"federation.mode": "gossip", "fleet.work": {"0": {"allocation": {"upload_after_s": 20}}}}
    first = attempts_of(CLEAR, [0, leaving, -60], keys | {"federation.deadline_s": 60}).iloc[0]
    assert (first.outcome, first.peer) == ("aggregated", 2)


def test_the_example_waits_for_the_site_and_cuts_the_work_of_one_that_leaves(attempts_of):
    nearing = {t: (max(30, 300 - 8 * t), 0) for t in range(100)}
    leaving = {t: (30 + 8 * t, 0) for t in range(100)}
    network = {"link": SHANNON | {"range_m": 320}}

    def first(track, **options):
        return attempts_of(network, [track], {"federation.allocation": {"name": VREM, **options}}).iloc[0]

    hasty, thrifty = first(nearing, airtime_weight=0), first(nearing, airtime_weight=1)
    assert (hasty.outcome, thrifty.outcome, hasty.epochs, thrifty.epochs) == ("aggregated", "aggregated", 3, 3)
    assert hasty.end_s < thrifty.end_s
    assert thrifty.radio_j < 0.3 * hasty.radio_j
    cut = first(leaving, epochs=10)
    assert cut.outcome == "aggregated"
    assert 1 < cut.epochs < 10
