import numpy as np
import pytest
from scipy import integrate, special, stats

from fedcav.errors import InputError
from fedcav_sim import load_scenario
from fedcav_sim.engine.forecast import Forecaster
from fedcav_sim.radio.fading import Fades
from fedcav_sim.radio.settings import NetworkSettings
from fedcav_sim.simulation.survey import survey
from support import CLEAR, INSTANT, ROOT, Bench, standing

MB = 10**6
PLUGINS = ROOT / "examples/plugins"
LAWS = [
    ("rayleigh", stats.expon()),
    ({"name": "rician", "k": 4}, stats.ncx2(2, 8, scale=1 / 10)),
    ({"name": "nakagami", "m": 2.5}, stats.gamma(2.5, scale=1 / 2.5)),
    (f"{PLUGINS}/fading.py:Weibull", stats.weibull_min(1.5, scale=1 / special.gamma(5 / 3))),
]
LINKS = {
    "shannon": {"link": {"name": "shannon", "sites": [[0, 0]]}},
    "plug-in": {"link": {"name": f"{PLUGINS}/link.py:TwoSlope", "sites": [[0, 0]], "top_bps_hz": 30}},
    "cell": {"cell": {"sites": [[0, 0]], "antenna_gain_db": -30, **INSTANT}, "rsu": "off", **CLEAR},
    "rsu": {"cell": "off", "rsu": {"sites": [[0, 0]], "association_s": 0, **INSTANT}, **CLEAR},
}


def shannon(**options):
    """1 MHz, on which a vehicle at 100 m has an SNR of 10 up and of 100 down."""
    powers = {"vehicle_power_dbm": 20, "site_power_dbm": 30, "noise_dbm_hz": -140, "reference_loss_db": 30}
    return {"link": {"name": "shannon", "sites": [[0, 0]], "bandwidth_hz": 1e6, "exponent": 3, **powers, **options}}


def rates_over_time(bench, steps, upward=True):
    return np.array([bench.lone_mbps(upward, step + 0.5) for step in range(steps)])


def test_shannon_rates_and_energy_are_the_formula():
    bench = Bench([standing(100), standing(0, 200)], shannon()).upload(0, MB).download(1, MB)
    assert bench.run() == pytest.approx([8 / np.log2(11), 8 / np.log2(1 + 100 / 8)], abs=2e-6)
    assert bench.air.usage(bench.transfers[0]).energy_j == pytest.approx(0.1 * bench.ended_s[0])
    assert [link.name for link in bench.network.links] == ["link"]


def test_an_upload_keeps_its_power_in_half_the_band_and_a_download_does_not():
    bench = Bench([standing(100)] * 2, shannon()).upload(0, MB).upload(1, MB).download(0, MB).download(1, MB)
    assert bench.run() == pytest.approx([16 / np.log2(21)] * 2 + [16 / np.log2(101)] * 2, abs=2e-6)


def test_another_site_interferes_for_as_long_as_it_transmits():
    network = shannon(sites=[[0, 0], [300, 0]], interference=True)
    bench = Bench([standing(100), standing(200)], network).upload(0, 2 * MB).upload(1, MB)
    together_s = 8 / np.log2(1 + 10 / (1 + 10 / 8))
    assert bench.run() == pytest.approx([together_s + 8 / np.log2(11), together_s], abs=1e-5)
    assert bench.air.transfers.site_bytes[:, 1].tolist() == [2 * MB, MB]


def test_a_vehicle_has_the_nearest_site_that_is_up_and_in_range():
    network = shannon(sites=[[0, 0], [300, 0]], range_m=250) | {"outages": [{"site": "link0", "start_s": 5}]}
    bench = Bench([standing(100), standing(10), standing(600)], network)
    bench.run(1)
    assert bench.network.site.tolist() == [0, 0, -1]
    bench.run(6)
    assert bench.network.site.tolist() == [1, -1, -1]


@pytest.mark.parametrize(("fading", "law"), LAWS)
def test_outage_and_ergodic_capacity_match_their_closed_forms(fading, law):
    tracks = [standing(100, until_s=2)] * 200
    network = {"fading": fading, "when_parked": True}
    tracks[0] = standing(100)
    rates_mbps = rates_over_time(Bench(tracks, shannon() | network), 100).ravel()
    ergodic = integrate.quad(lambda gain: np.log2(1 + 10 * gain) * law.pdf(gain), 0, np.inf)[0]
    if fading == "rayleigh":
        assert ergodic == pytest.approx(np.exp(0.1) * special.exp1(0.1) / np.log(2))
    assert rates_mbps.mean() == pytest.approx(ergodic, abs=4 * stats.sem(rates_mbps))
    gains = (2**rates_mbps - 1) / 10
    assert stats.kstest(gains, law.cdf).pvalue > 0.001
    cut_off = rates_over_time(Bench(tracks, shannon(least_sinr_db=5) | network), 100) == 0
    assert cut_off.mean() == pytest.approx(law.cdf(10**0.5 / 10), abs=0.012)


@pytest.mark.parametrize("upward", [False, True])
@pytest.mark.parametrize("link", LINKS)
def test_a_transfer_moves_at_the_faded_rate_of_each_step_and_keeps_its_site(link, upward):
    tracks = [standing(250, until_s=40)]
    network = LINKS[link] | {"fading": "rayleigh"}
    rates_mbps = rates_over_time(Bench(tracks, network), 30, upward)[:, 0]
    assert len(set(rates_mbps)) > 3
    bench = Bench(tracks, network)
    (bench.upload if upward else bench.download)(0, 10**10)
    for step in range(30):
        bench.run(step + 1)
        assert bench.network.site[0] == 0
    assert bench.air.usage(bench.transfers[0]).moved_bytes == pytest.approx(rates_mbps.sum() * MB / 8, rel=1e-5)


def test_links_between_vehicles_fade_alike_both_ways_with_the_outage_of_the_closed_form():
    bench = Bench([standing(0, until_s=400), standing(290, until_s=400)], CLEAR | {"fading": "rayleigh"})
    steps = []
    for step in range(400):
        bench.run(step + 0.5)
        steps.append(bench.network.direct.rate_steps([(0, 1), (1, 0)]))
    there, back = np.transpose(steps)
    v2v = bench.network.v2v
    mean_gain = 10 ** ((6 - v2v.loss_db(np.zeros((1, 2)), np.array([[290, 0]]))[0]) / 10)
    assert (there == back).all()
    for step in (0, 4):
        assert (there < step).mean() == pytest.approx(1 - np.exp(-v2v.channel.least_gains[step] / mean_gain), abs=0.07)


def test_a_gain_follows_only_the_seed_the_vehicle_and_the_block():
    law = NetworkSettings.model_validate({"fading": {"name": "rician", "coherence_s": 5}}).fading
    gains = Fades(law, 0, 1).of_fleet("cell", 50, 10)
    assert (Fades(law, 0, 0.5).of_fleet("cell", 7, 14.5) == gains[:, :7]).all()
    for other in (Fades(law, 1, 1).of_fleet("cell", 50, 10), Fades(law, 0, 1).of_fleet("cell", 50, 15), gains[::-1]):
        assert (other != gains).all()
    with pytest.raises(InputError, match=r"coherence_s.*step of 10 s"):
        Fades(law, 0, 10)


@pytest.mark.parametrize("link", LINKS)
def test_forecasts_and_the_coverage_map_know_no_fading(link):
    seen = []
    for fading in ("none", "rayleigh"):
        bench = Bench([{t: (50 + 5 * t, 0) for t in range(40)}], LINKS[link] | {"fading": fading})
        bench.run(3.5)
        outlook = Forecaster(bench.air._world, bench.network, 20).outlook(np.arange(1), true_future=True)
        static_map = survey(bench.environment.trace, bench.environment.streets, bench.network)
        assert outlook.up_bps.all()
        assert static_map.sites[0]["at_m"] == [0, 0]
        seen.append((outlook.up_bps.tolist(), outlook.down_bps.tolist(), static_map.coverage))
    assert seen[0] == seen[1]


def test_the_example_link_hears_the_other_site():
    network = {"link": {"name": f"{PLUGINS}/link.py:TwoSlope", "sites": [[0, 0], [300, 0]]}}
    bench = Bench([standing(100), standing(200)], network).upload(0, MB).upload(1, MB)
    assert bench.run() == pytest.approx([0.8 / np.log2(1 + 16)] * 2, rel=0.002)


def test_the_example_placement_finds_the_clusters():
    sites = {"place": {"name": f"{PLUGINS}/placement.py:Clusters", "clusters": 2}}
    bench = Bench([standing(1, 1), standing(901, 1)], shannon(sites=sites))
    assert sorted(bench.network.site_positions_m.tolist()) == [[1, 1], [901, 1]]
    assert Bench([standing(1, 1), standing(901, 1)], {"link": "shannon"}).network.site_positions_m.tolist() == [
        [451, 1]
    ]


@pytest.mark.parametrize("answer", ["None", "'fast'", "[1, 2, 3]", "[-1.0]", "[float('nan')]", "[[1], [2, 3]]"])
@pytest.mark.parametrize(
    ("module", "base", "method", "key"),
    [
        ("link_model", "LinkModel", "rates_bps", "network.link"),
        ("fading", "Fading", "gains", "network.fading"),
        ("placement", "Placement", "place", "network.link.sites.place"),
    ],
)
def test_what_a_plug_in_returns_is_checked(tmp_path, answer, module, base, method, key):
    code = f"from fedcav_sim.radio.{module} import {base}\nclass Odd({base}):\n def {method}(self, *_): return {answer}"
    (tmp_path / "odd.py").write_text(code)
    name = f"{tmp_path}/odd.py:Odd"
    network = {"link_model": {"link": name}, "fading": shannon() | {"fading": name}}.get(module, shannon(sites=name))
    with pytest.raises(InputError, match=rf"{key}: {method}\(\) of '.*Odd' should return"):
        Bench([standing(100, until_s=3)], network).run()


def test_the_keys_can_be_overridden_and_do_not_go_with_measured_rates():
    keys = ["network.link=shannon", "network.link.exponent=2", "network.fading=rician", "network.fading.k=7"]
    network = load_scenario("urban_rush", keys).network
    assert (network.link.exponent, network.fading.k, network.cell.enabled, network.rsu.enabled) == (2, 7, False, False)
    assert load_scenario("urban_rush", ["network.link=none", "network.fading=none"]) == load_scenario("urban_rush")
    with pytest.raises(InputError, match="fading needs a signal"):
        load_scenario("urban_rush", ["network.fading=rayleigh", "network.measured.up=8"])
