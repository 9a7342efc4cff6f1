import fedcav_sim


def test_a_run_too_short_for_its_whole_fleet_to_set_off_still_runs():
    summary = fedcav_sim.run("urban_rush", ["duration_s=60"], train=False).summary
    assert summary["vehicles"] == 40
    assert summary["outcomes"]["aggregated"] > 0
