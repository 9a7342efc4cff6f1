from fedcav_sim import load_scenario
from fedcav_sim.simulation.inputs import ScenarioInputs
from fedcav_sim.simulation.simulation import Simulation

QUICK = {"train.min_images": 1, "federation.deadline_s": 10, "federation.period_s": 0}


def inputs(**keys):
    return ScenarioInputs(
        load_scenario("highway", {"duration_s": 90, "traffic.horizon_s": 90, "fleet.size": 6} | QUICK | keys)
    )


def test_a_network_that_another_run_has_used_gives_what_a_new_one_does():
    other = inputs(**{"fleet.size": 12, "federation.mode": "gossip"})
    Simulation(other).finish()
    second = inputs()
    assert second.network is other.network
    assert inputs(**{"network.shadowing": False}).network is not other.network
    fresh = inputs()
    assert fresh.network is not other.network
    attempts = Simulation(fresh).finish().attempts
    assert len(attempts) > 3
    assert Simulation(second).finish().attempts == attempts


def test_a_file_of_sites_is_read_again(tmp_path):
    file = tmp_path / "sites.csv"
    for x_m in (100, 200):
        file.write_text(f"x,y\n{x_m},0\n")
        network = inputs(**{"network.rsu.sites": {"file": file}}).network
        assert network.site_positions_m[0].tolist() == [x_m, 0]
