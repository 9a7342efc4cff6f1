import csv

import numpy as np
import pytest
import shapely

from fedcav_sim.radio import pathloss
from fedcav_sim.radio.coverage import Coverage
from fedcav_sim.radio.line_of_sight import LineOfSight
from fedcav_sim.radio.random_field import RandomField
from fedcav_sim.traffic.streets import Shape, Streets
from support import Bench, standing


def test_all_reference_vectors_match(real_data):
    with (real_data / "pathloss_vectors.csv").open() as file:
        vectors = list(csv.DictReader(file))
    assert len(vectors) == 36
    for row in vectors:
        model, in_sight = row["model"].lower(), row["condition"] == "LOS"
        ground_m, carrier_ghz, height_m = np.array(float(row["d2d_m"])), float(row["fc_ghz"]), float(row["h_bs_m"])
        if model.startswith("v2v"):
            direct_m = np.hypot(ground_m, height_m - float(row["h_ut_m"]))
            loss_db = pathloss.v2v_loss_db("urban" if "urban" in model else "highway", direct_m, in_sight, carrier_ghz)
        else:
            loss_db = pathloss.site_loss_db(model[:3], ground_m, in_sight, carrier_ghz, height_m)
        assert loss_db == pytest.approx(float(row["expected_pathloss_db"]), abs=0.05), row


def test_sight_probabilities_at_100_m():
    at = np.array(100.0)
    assert [pathloss.site_sight_probability(m, at) for m in ("uma", "umi", "rma")] == pytest.approx(
        [0.3477, 0.2310, 0.9139], abs=1e-4
    )
    assert [pathloss.v2v_unblocked_probability(m, at) for m in ("urban", "highway")] == pytest.approx(
        [0.3358, 0.8403], abs=1e-4
    )


def test_field_is_standard_normal_with_exponential_correlation():
    field, points_m = RandomField(3), np.random.default_rng(0).uniform(0, 6000, (200_000, 2))
    here = field.normal(points_m, 50, (0, 0))
    assert (here.mean(), here.std()) == pytest.approx((0, 1), abs=0.05)
    for move_m in (25, 50, 100):
        there = field.normal(points_m + np.array([0.6, 0.8]) * move_m, 50, (0, 0))
        assert np.corrcoef(here, there)[0, 1] == pytest.approx(np.exp(-move_m / 50), abs=0.04)


def test_without_buildings_sight_follows_the_standards_odds_and_shadowing_its_sigma():
    turn = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    ring_m = 100 * np.column_stack([np.cos(turn), np.sin(turn)])

    def losses_db(seed, **network):
        bench = Bench(
            [standing(0, until_s=1)],
            {"cell": {"sites": [[0, 0]], "antenna_gain_db": 0}, "rsu": "off", **network},
            seed=seed,
        )
        coverage = Coverage(bench.environment.settings.cell, bench.network.links[0].sites, bench.environment, 1, 0)
        return -10 * np.log10(coverage.compute(ring_m)[1][:, 0])

    clear_db = pathloss.site_loss_db("uma", np.array(100.0), True, 1.8, 25)
    assert np.mean([losses_db(seed, shadowing=False) < clear_db + 0.1 for seed in range(40)]) == pytest.approx(
        0.3477, abs=0.07
    )
    assert np.std([losses_db(seed, line_of_sight="always") - clear_db for seed in range(40)]) == pytest.approx(
        4, abs=0.4
    )


def test_the_same_corner_is_the_same_for_everyone():
    tracks = [standing(700, 300), {0: (5, 5), 1: (700, 300)}]
    first, second = Bench(tracks, {"cell": {"sites": [[0, 0]]}, "rsu": "off"}).lone_mbps(at_s=1.5)
    assert first == second > 0


@pytest.mark.parametrize("site_height_m", [10, 25])
def test_sight_through_buildings_agrees_with_geometry(site_height_m):
    rng = np.random.default_rng(1)
    corners_m = [(x, y) for x in range(-290, 300, 60) for y in range(-290, 300, 60) if rng.random() < 0.4]
    outlines = [shapely.affinity.rotate(shapely.box(x, y, x + 30, y + 22), rng.uniform(0, 90)) for x, y in corners_m]
    heights_m = rng.uniform(4, 30, len(outlines))
    streets = Streets(
        polygons=[Shape("b", "building", list(o.exterior.coords), h) for o, h in zip(outlines, heights_m, strict=True)]
    )
    site_m, points_m = np.array([-3.0, -4.0]), rng.uniform(-300, 300, (600, 2))

    def is_seen(point_m):
        ray = shapely.LineString([site_m, point_m])
        for outline, height_m in zip(outlines, heights_m, strict=True):
            for crossing in shapely.get_coordinates(ray.intersection(outline.exterior)):
                if site_height_m - (site_height_m - 1.5) * np.linalg.norm(crossing - site_m) / ray.length < height_m:
                    return False
        return True

    expected = np.array([is_seen(point_m) for point_m in points_m])
    assert 0.1 < expected.mean() < 0.9
    at_once, skyline = LineOfSight(streets).sees(site_m, site_height_m, points_m), LineOfSight(streets)
    assert (at_once == expected).mean() > 0.99
    for part in np.array_split(np.argsort(np.hypot(*(points_m - site_m).T)), 20):  # ever farther, from its memory
        assert (skyline.sees(site_m, site_height_m, points_m[part]) == at_once[part]).all()
