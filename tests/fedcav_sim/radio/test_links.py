import sys

import numpy as np
import pytest

from fedcav.errors import InputError
from fedcav_sim.radio import pathloss
from fedcav_sim.radio.cellular import downlink_bps_per_block, uplink_bps, uplink_sinr
from fedcav_sim.radio.dot11 import PHYS, packet_costs_s
from fedcav_sim.radio.settings import NetworkSettings
from support import CLEAR, INSTANT, ROOT, Bench, standing

MB = 10**6


def cells(*sites, network=None, **cell):
    quiet = {"base_load": 0, "load_per_vehicle": 0, **INSTANT}
    return {
        "cell": {"sites": [list(site) for site in sites], **quiet, **cell},
        "rsu": "off",
        **CLEAR,
        **(network or {}),
    }


def units(*sites, **rsu):
    quiet = {"beacon_hz": 0, "association_s": 0, **INSTANT}
    return {"rsu": {"sites": [list(site) for site in sites], **quiet, **rsu}, "cell": "off", **CLEAR}


@pytest.mark.parametrize(("distance_m", "mbps"), [(100, 65.75), (300, 22.75), (500, 6.53), (1000, 0.54)])
def test_nr_uplink_matches_the_worked_link_budget_and_narrows_at_the_edge(distance_m, mbps):
    nr = NetworkSettings.model_validate({"cell": "nr"}).cell
    gain = 10 ** ((16 - pathloss.site_loss_db("uma", np.array([distance_m]), False, 3.5, 25)) / 10)
    assert uplink_bps(nr, uplink_sinr(nr, gain, 0).T, 273)[0] / 1e6 == pytest.approx(mbps, abs=0.006)


def test_downlink_is_attenuated_shannon():
    nr = NetworkSettings.model_validate({"cell": "nr"}).cell
    efficiency = downlink_bps_per_block(nr, 10 ** (np.array([-10.1, -10, 0, 10, 40]) / 10)) / (360e3 * 52 / 70)
    assert efficiency == pytest.approx([0, 0.0825, 0.6, 2.0757, 5.9803], abs=1e-4)


@pytest.mark.parametrize(
    ("stations", "mbps"),
    [
        (1, [2.68, 3.86, 5.00, 6.98, 8.78, 11.72, 14.03, 15.01]),
        (5, [2.31, 3.35, 4.37, 6.17, 7.85, 10.68, 12.97, 13.97]),
        (20, [1.93, 2.80, 3.66, 5.18, 6.61, 9.03, 10.99, 11.86]),
    ],
)
def test_802_11p_goodput_matches_bianchis_model(stations, mbps):
    assert 12_000 / packet_costs_s(PHYS["802.11p"])[stations] / 1e6 == pytest.approx(mbps, abs=0.011)


def test_a_slow_sender_slows_all_and_both_directions_share_one_channel():
    tracks = [standing(50), standing(700)]
    fast_mbps, slow_mbps = Bench(tracks, units((0, 0))).lone_mbps()
    assert (fast_mbps, slow_mbps) == pytest.approx((15.01, 2.68), abs=0.01)
    ended_s = Bench(tracks, units((0, 0))).download(0, MB).download(1, MB).run()
    assert ended_s == pytest.approx([8 / fast_mbps + 8 / slow_mbps] * 2, abs=1e-5)
    assert Bench(tracks, units((0, 0))).upload(0, MB).download(1, MB).run()[0] > ended_s[0]


def test_beacons_take_their_airtime_first():
    tracks = [standing(50, y_m) for y_m in range(40)] + [standing(5000)]
    beacon_s = (110 + 40 + 8 * 51) * 1e-6  # 300 bytes at 6 Mbit/s
    assert Bench(tracks, units((0, 0), beacon_hz=10)).lone_mbps()[0] == pytest.approx(
        15.01 * (1 - 400 * beacon_s), abs=0.01
    )


def test_wifi_is_faster_but_associates_slowly():
    network = units((0, 0), preset="wifi", association_s=2)
    assert Bench([standing(20)], network).upload(0, MB).run() == pytest.approx([2 + 8 / 29.5], abs=0.01)


def test_a_cell_shares_blocks_so_a_far_vehicle_does_not_slow_a_near_one_more_than_another_near_one_would():
    def near_ends_s(other_m):
        return Bench([standing(50), standing(other_m)], cells((0, 0))).download(0, MB).download(1, 50 * MB).run()[0]

    assert near_ends_s(4000) == near_ends_s(50) == pytest.approx(2 * 8 / (100 * 0.18 * 4.4), abs=1e-5)


def test_background_traffic_congests_a_cell_unless_a_slice_is_reserved():
    def mbps(others, **cell):
        return Bench([standing(50, until_s=1)] * (1 + others), cells((0, 0), load_per_vehicle=0.02, **cell)).lone_mbps(
            False
        )[0]

    assert (mbps(9), mbps(39), mbps(39, slice_share=0.5)) == pytest.approx(79.2 * np.array([0.8, 0.2, 0.5]))


def test_a_loaded_neighbour_interferes():
    rates = [
        Bench([standing(499, 1)], cells(*sites, base_load=0.5)).lone_mbps(False)[0]
        for sites in ([(0, 1)], [(0, 1), (998, 1)])
    ]
    assert rates == pytest.approx([9 * 4.4, 9 * 0.6 * np.log2(1 + 1 / 0.5)], rel=1e-3)


def test_a_neighbours_transfer_interferes_too_but_a_far_neighbour_does_not_raise_the_uplinks_noise():
    bench = Bench([standing(499, 1), standing(900, 1)], cells((0, 1), (1000, 1))).download(1, 10**10)
    assert [bench.lone_mbps(False, at_s)[0] for at_s in (0.5, 1.5)] == pytest.approx([79.2, 18 * 0.6], rel=0.02)
    alone, far, near = (
        Bench([standing(-1500)], cells((0, 0), *other, base_load=0.5)).lone_mbps()[0]
        for other in ([], [(9e4, 0)], [(500, 0)])
    )
    assert alone == pytest.approx(far, rel=1e-3)
    assert near < 0.9 * alone


def test_a_unit_is_one_station_however_many_downloads_it_serves():
    bench = Bench([standing(50, y_m) for y_m in range(6)], units((0, 0))).upload(0, 10**9)
    for vehicle in range(1, 6):
        bench.download(vehicle, 10**9)
    bench.run(10)
    up_bytes, *down_bytes = (bench.air.usage(transfer).moved_bytes for transfer in bench.transfers)
    assert up_bytes == pytest.approx(sum(down_bytes), abs=5)


@pytest.mark.parametrize(("association_s", "on_the_cell_s"), [(0.1, 0), (2.5, 2)])
def test_only_a_long_association_is_bridged_by_the_cell(association_s, on_the_cell_s):
    network = cells((0, 0), backhaul_mbps=8) | {"rsu": units((0, 0), association_s=association_s)["rsu"]}
    bench = Bench([standing(50)], network).upload(0, 5 * MB)
    assert bench.run() == pytest.approx([association_s + (5 - on_the_cell_s) * 8 / 15.01], abs=0.01)
    assert bench.air.usage(bench.transfers[0]).metered_bytes == on_the_cell_s * MB


def test_handover_waits_for_the_hysteresis_and_interrupts():
    track = {0: (400, 1), 1: (520, 1), 2: (600, 1), 3: (600, 1)}
    bench = Bench([track], cells((0, 0), (1000, 0), handover_s=0.3)).download(0, 10**9)
    served, moved = [], []
    for time_s in (1.5, 2.001, 2.299, 2.5):
        bench.run(time_s)
        served.append(int(bench.network.site[0]))
        moved.append(bench.air.usage(bench.transfers[0]).moved_bytes)
    assert served == [0, 1, 1, 1]
    assert moved[0] < moved[1] == moved[2] < moved[3]


@pytest.mark.parametrize(("policy", "links"), [("rsu_first", "rrc"), ("cell_first", "ccc"), ("fastest", "rcc")])
def test_policy_chooses_the_link_and_only_cellular_bytes_are_metered(policy, links):
    network = cells((0, 0), up_cap_bps_hz=0.5) | {"rsu": units((0, 0), join_margin_db=0)["rsu"], "policy": policy}
    bench = Bench([standing(50), standing(600), standing(1500)], network)
    for vehicle in range(3):
        bench.upload(vehicle, MB)
    bench.run()
    assert "".join(bench.network.site_names[site][0] for site in bench.network.site) == links
    assert [bench.air.usage(transfer).metered_bytes for transfer in bench.transfers] == [
        MB * (link == "c") for link in links
    ]


@pytest.mark.parametrize("upward", [False, True])
@pytest.mark.parametrize("network", [cells((0, 0)), cells((0, 0), preset="nr"), units((0, 0))])
def test_a_lone_rate_is_what_a_transfer_gets_by_itself(network, upward):
    bench = Bench([standing(x_m) for x_m in (30, 300, 700, 2000, 5000, 9000)], network | {"line_of_sight": "auto"})
    for vehicle, mbps in enumerate(bench.lone_mbps(upward, 0.05)):
        (bench.upload if upward else bench.download)(vehicle, 10**9).run(0.1 * (vehicle + 1))
        assert bench.transfers[-1].rate_bps / 1e6 == pytest.approx(mbps, rel=1e-12)
        bench.air.cancel(bench.transfers[-1])


def test_a_vehicle_with_a_cell_joins_a_unit_only_when_it_is_strong_and_then_stays():
    bench = Bench(
        [dict(enumerate((x_m, 0) for x_m in (600, 300, 600, 900)))],
        cells((0, 0)) | {"rsu": units((0, 0))["rsu"], "policy": "rsu_first"},
    )
    served = []
    for step in range(4):
        bench.run(step + 0.5)
        served.append(bench.network.site_names[bench.network.site[0]])
    assert served == ["cell0", "rsu0", "rsu0", "cell0"]


def test_backhaul_and_server_limits():
    tracks = [standing(50), standing(60), standing(9050)]
    sites = (0, 0), (9000, 0)

    def ends_s(network):
        return Bench(tracks, network).download(0, MB).download(1, MB).download(2, MB).run()

    assert ends_s(cells(*sites, backhaul_mbps=4)) == pytest.approx([4, 4, 2])
    assert ends_s(cells(*sites, network={"server_mbps": 6})) == pytest.approx([4, 4, 4])


def test_dead_zones_and_outages_pause_a_transfer():
    square = [[0, -50], [100, -50], [100, 50], [0, 50]]
    for cut in (
        {"dead_zones": [{"area": square, "start_s": 1, "end_s": 6}]},
        {"outages": [{"site": "cell0", "start_s": 1, "end_s": 6}]},
    ):
        bench = Bench([standing(50)], cells((0, 0), backhaul_mbps=4, network=cut)).upload(0, MB)
        assert bench.run() == pytest.approx([7])
        assert bench.air.usage(bench.transfers[0]).uncovered_s == 5
    with pytest.raises(InputError, match=r"outages\.0\.site.*Did you mean 'cell0'"):
        Bench([standing(50)], cells((0, 0), network={"outages": [{"site": "cell_0"}]}))


def test_v2v_shares_the_air_nearby_and_is_cut_by_a_building_or_by_distance(tmp_path):
    network = {"cell": "off", "rsu": "off", "v2v": {"beacon_hz": 0, **INSTANT}, "shadowing": False}
    pairs = [standing(x_m, y_m) for x_m in (0, 100, 5000) for y_m in (0, 10)]
    near, rival, alone = Bench(pairs, network | CLEAR).send(0, 1, MB).send(2, 3, MB).send(5, 4, MB).run()
    assert alone == pytest.approx(8 / 15.01, abs=1e-3)
    assert near == rival == pytest.approx(2 * alone, rel=0.03)
    (tmp_path / "b.xml").write_text('<shapes><poly id="b" type="building" shape="100,-9 120,-9 120,9 100,9"/></shapes>')
    tracks = [standing(0), standing(290), standing(0, 290), standing(0, -310)]
    behind, clear, too_far = (
        Bench(tracks, network, [tmp_path / "b.xml"]).send(0, 1, MB).send(0, 2, MB).send(0, 3, MB).run()
    )
    assert behind is None and too_far is None and clear is not None


def measured(up, **options):
    return {"measured": {"up": up, "stagger": False, **options}}


def test_a_mahimahi_trace_is_replayed_and_repeats(tmp_path):
    (tmp_path / "link.up").write_text("".join(f"{ms}\n" for ms in [*range(10, 1001, 10), *range(1005, 2001, 5)]))
    assert Bench([standing(0)], measured(tmp_path / "link.up")).upload(0, 350 * 1500).run() == pytest.approx([2.5])


def test_real_mahimahi_trace_carries_its_own_packets_in_one_lap(real_data):
    path = real_data / "throughput/mahimahi/ATT-LTE-driving-2016.up"
    stamps_ms = np.loadtxt(path)
    ended_s = (
        Bench([standing(0, until_s=130)], measured(path)).upload(0, 1500 * int((stamps_ms <= 100_000).sum())).run()
    )
    assert ended_s == pytest.approx([100], abs=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "time_s,rate_mbps\n0,8\n2,0\n3,16\n",
        "time_s,rate_mbps\n0,2\n0,14\n2,0\n3,10\n3,18\n3,20\n",
        "Drive 1\r\n\r\nTime (s);Rate (kbit/s)\r\n0;8000,0\r\n;\r\n2;0\r\n3;16000\r\n",
    ],
)
def test_a_table_of_rates_is_replayed(tmp_path, text):
    (tmp_path / "rates.csv").write_text(text)
    assert Bench([standing(0)], measured(tmp_path / "rates.csv")).upload(0, 3 * MB).run() == pytest.approx([3.5])


def test_a_direction_with_no_rate_has_no_link(tmp_path):
    (tmp_path / "rates.csv").write_text("time_ms,rate_mbps\n0,8\n1000,0\n90000,0\n")
    bench = (
        Bench([standing(0)], measured("rates.csv", down=8) | {"give_up_s": 10}).upload(0, 5 * MB).download(0, 5 * MB)
    )
    assert bench.run() == [None, 5]
    assert bench.air.usage(bench.transfers[0]).uncovered_s == 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time_s,Throughput (MBps)\n0,1\n", "in bytes"),
        ("time,rate_mbps\n0,1\n", "time_s, time_ms"),
        ("5\n10\n20\n", "needs a header"),
        ("time_s;rate_kbps\n0;800\n1;1.500\n", "line 3: rate_kbps '1.500' could be"),
    ],
)
def test_ambiguous_rates_are_refused(tmp_path, text, cause):
    (tmp_path / "rates.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        Bench([standing(0)], measured("rates.csv"))


def test_a_drive_test_becomes_a_map_with_no_link_beyond_its_reach(tmp_path):
    (tmp_path / "drive.csv").write_text("x,y,rate_mbps\n0,0,2\n5,0,4\n9,0,90\n500,0,7\n")
    bench = Bench([standing(3), standing(510), standing(250)], measured(tmp_path / "drive.csv"))
    assert bench.lone_mbps() == pytest.approx([4, 7, 0])
    (tmp_path / "drive.csv").write_text("x,y,rate\n0,0,2\n")
    with pytest.raises(InputError, match="a rate and its unit"):
        Bench([standing(3)], measured(tmp_path / "drive.csv"))


def test_the_lte_preset_is_the_fit_to_dortmund_and_predicts_unseen_runs(real_data, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "tools"), *sys.path])
    import calibrate_lte

    errors, best = calibrate_lte.cross_validate(
        calibrate_lte.read_uploads(real_data / "throughput/dortmund_lte/ul.csv")
    )
    assert best == calibrate_lte.PRESET
    assert errors.shape == (20, 5)
    assert (np.median(np.abs(errors), axis=0)[1:] < 0.25).all()
