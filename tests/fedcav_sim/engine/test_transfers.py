import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedcav_sim.engine.clock import ticks
from fedcav_sim.radio.link import fair_shares
from support import CLEAR, Bench, standing

MB = 10**6


def fixed(mbps=8, network=None, **link):
    return {"measured": {"up": mbps, "shared": True, **link}, **(network or {})}


def test_a_lone_transfer_takes_bytes_over_rate():
    assert Bench([standing(0)], fixed()).upload(0, 12_345_678).run() == [12.345678]


def test_two_on_one_site_take_twice_as_long():
    assert Bench([standing(0)] * 2, fixed()).upload(0, 5 * MB).upload(1, 5 * MB).run() == [10, 10]


def test_a_latecomer_shares_and_then_has_the_site_to_itself():
    assert Bench([standing(0)] * 2, fixed()).upload(0, 4 * MB).upload(1, 4 * MB, at_s=2.5).run() == [5.5, 8]


def test_start_up_latency_and_energy():
    bench = Bench([standing(0)], fixed(startup_s=0.25, latency_s=0.125, send_w=3)).upload(0, 2 * MB)
    assert bench.run() == [2.375]
    assert bench.air.usage(bench.transfers[0]).energy_j == pytest.approx(6)


@pytest.mark.parametrize(("on_outage", "ended_s", "moved_mb"), [("resume", 15, 5), ("restart", 18, 8)])
def test_a_transfer_pauses_between_trips(on_outage, ended_s, moved_mb):
    track = {t: (0, 0) for t in range(40) if not 3 <= t < 13}
    bench = Bench([track], fixed(network={"on_outage": on_outage})).upload(0, 5 * MB)
    assert bench.run() == [ended_s]
    assert (bench.air.usage(bench.transfers[0]).moved_bytes, bench.air.usage(bench.transfers[0]).parked_s) == (
        moved_mb * MB,
        10,
    )


def test_a_radio_may_stay_on_while_parked():
    tracks = [standing(0, until_s=2), standing(0)]
    assert Bench(tracks, fixed(network={"when_parked": True})).upload(0, 5 * MB).run() == [5]


def test_a_sender_gives_up_after_a_long_outage():
    bench = Bench([standing(0, until_s=2), standing(0)], fixed(network={"give_up_s": 20})).upload(0, 5 * MB)
    assert bench.run() == [None]
    assert (bench.transfers[0].done.value, bench.air.usage(bench.transfers[0]).parked_s) == (False, 20)


def test_a_cancelled_transfer_frees_its_share():
    bench = Bench([standing(0)] * 2, fixed()).upload(0, 50 * MB).upload(1, 3 * MB)
    bench.run(2.5)
    bench.air.cancel(bench.transfers[0])
    assert bench.run() == [None, 4.25]


def test_a_sliver_late_in_a_long_run_finishes():
    track = dict.fromkeys(range(0, 500001, 50000), (0, 0))
    assert Bench([track], fixed(1e6 / 3)).upload(0, 1, at_s=499_999.1 + 0.2).run() == [(ticks(499_999.3) + 1) / 1e6]


flows = st.lists(
    st.tuples(st.floats(15, 1200), st.floats(-15, 15), st.booleans(), st.integers(1, 3 * MB), st.floats(0, 8)),
    min_size=1,
    max_size=8,
)
one_site = st.sampled_from(
    [{"cell": {"preset": preset, "sites": [[0, 0]]}, "rsu": "off"} for preset in ("lte", "nr")]
    + [{"rsu": {"preset": preset, "sites": [[0, 0]]}, "cell": "off"} for preset in ("802.11p", "wifi")]
)


def bench_of(network, described, senders=None):
    bench = Bench([{t: (x_m + speed * t, 10) for t in range(25)} for x_m, speed, *_ in described], network)
    for vehicle, (_, _, upward, size_bytes, at_s) in enumerate(described[:senders]):
        (bench.upload if upward else bench.download)(vehicle, size_bytes, at_s)
    return bench


@given(one_site, flows)
def test_a_competing_transfer_never_speeds_one_up(network, described):
    without, together = (bench_of(network | CLEAR, described, count).run() for count in (-1, None))
    for alone_s, crowded_s in zip(without, together, strict=False):
        assert (crowded_s or np.inf) >= (alone_s or np.inf) - 1e-5


@given(flows, st.sampled_from(["resume", "restart"]), st.sampled_from([None, 3.0]), st.sampled_from([None, 5.0]))
def test_bytes_are_conserved_and_no_site_carries_more_than_its_capacity(
    described, on_outage, backhaul_mbps, server_mbps
):
    network = {
        "cell": {"sites": [[0, 0], [900, 0]], "backhaul_mbps": backhaul_mbps},
        "rsu": {"sites": [[300, 0], [700, 0]]},
        "outages": [{"site": "cell0", "start_s": 3, "end_s": 5}, {"site": "cell1", "start_s": 3, "end_s": 5}],
        "on_outage": on_outage,
        "server_mbps": server_mbps,
    }
    bench = bench_of(network, described)
    state, cell_mbps = bench.air.transfers, np.minimum([0.79 * 18 * 4.4, 0.79 * 18 * 2], backhaul_mbps or np.inf)
    while bench.env.peek() < ticks(25):
        bench.env.step()
        if bench.env.peek() > bench.env.now:
            carried_mbps = np.zeros((6, 2))
            for transfer in state.under_way:
                carried_mbps[transfer.site, int(transfer.upward)] += transfer.rate_bps / 1e6
            assert (carried_mbps[:2].sum(axis=1) <= 15.02).all()
            assert (carried_mbps[2:4] <= cell_mbps + 1e-6).all()
            assert (carried_mbps.sum(axis=0) <= (server_mbps or np.inf) + 1e-6).all()
    for transfer, ended_s, (*_, size_bytes, _) in zip(bench.transfers, bench.ended_s, described, strict=True):
        bench.air.cancel(transfer)
        assert not ended_s or bench.air.usage(transfer).moved_bytes >= size_bytes
        assert on_outage == "restart" or bench.air.usage(transfer).moved_bytes <= size_bytes
    usages = [bench.air.usage(transfer) for transfer in bench.transfers]
    assert state.site_bytes.sum() == pytest.approx(sum(usage.moved_bytes for usage in usages), abs=8)
    assert state.site_bytes[2:].sum() == pytest.approx(sum(usage.metered_bytes for usage in usages), abs=8)


@given(st.lists(st.floats(0, 10), min_size=1, max_size=12))
def test_fair_shares_are_max_min_fair(wants):
    shares = fair_shares(wants, 10.0)
    assert sum(shares) == pytest.approx(min(10, sum(wants)))
    assert shares == pytest.approx(np.minimum(wants, max(shares)))
