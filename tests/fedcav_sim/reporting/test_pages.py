"""The pages in a browser. Every test ends by checking that the console is silent and nothing was fetched."""

import csv
import shutil
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains

import fedcav_sim
from fedcav_sim.commands.report import report
from fedcav_sim.reporting import vega
from fedcav_sim.reporting.run_page import write_report
from fedcav_sim.reporting.sweep_page import write_sweep_report
from fedcav_sim.results.comparison import Cell, compare
from fedcav_sim.results.targets import Target
from report_support import HOSTILE, attempt, drive, write_forecasting_run, write_run


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def plotted(page, chart):
    """What the marks on the screen were drawn from."""
    marks = f"document.querySelectorAll('[data-chart={chart}] .role-mark:is(.mark-symbol, .mark-rect) path')"
    return page.value(f"[...{marks}].map(mark => mark.__data__.datum)")


def overflows(page):
    return page.value("document.documentElement.scrollWidth > innerWidth")


def test_the_replay_plays_and_an_attempt_tells_its_story(page, dataset):
    results = drive(Path("run"), dataset)
    page.open(results.folder / "report.html", height=1600)
    assert page.find("#story-title").text == f"Vehicle 1 ({HOSTILE[0]}): trip_ended"
    assert "parked" in page.find("#story-text").text

    page.driver.execute_script("time.value = 10; time.dispatchEvent(new Event('input'))")
    page.until("clock.value === '10'")
    counts = page.value("[...document.querySelectorAll('[data-state]')].map(b => [b.dataset.state, +b.textContent])")
    assert {state for state, count in counts if count == 1} == {"waiting", "parked", "out_of_coverage"}
    before = page.value("map.toDataURL()")
    page.find("#play").click()
    page.until("time.valueAsNumber > 14")
    page.find("#play").click()
    assert page.value("map.toDataURL()") != before

    timeline = page.find("#timeline canvas")
    left_px, top_px = -timeline.size["width"] // 2, -timeline.size["height"] // 2
    x_px = 36 + (timeline.size["width"] - 48) * 10 // 60  # the middle of vehicle 2's attempt
    ActionChains(page.driver, 0).move_to_element_with_offset(timeline, left_px + x_px, top_px + 70).click().perform()
    assert page.find("#story-title").text.endswith("left_coverage")
    assert ["Of that, out of coverage", "17.7 s"] in page.table("story-facts")
    page.until("document.querySelectorAll('#rates .role-mark.mark-rect path').length > 3")

    page.find("#cause option[value=all]").click()
    for row in rows_of(results.folder / "attempts.csv"):
        assert dict(page.table("story-row")) == {name: text.removesuffix(".0") for name, text in row.items()}
        page.find("#next").click()
    for button in ("#map-in", "#timeline-in", "#map-out", "#timeline-out", "#map"):
        page.find(button).click()
    page.size(360, 700)
    page.until("map.width < 360")
    assert not overflows(page)


def test_numbers_are_those_of_the_files_and_names_stay_text(page):
    outcomes = [("aggregated", 15.0), ("aggregated", 15.0), ("surplus", None), (HOSTILE[0], None), ("surplus", None)]
    attempts = [
        attempt(index % 4, 3 * index, outcome, aggregated_s=time_s, via=HOSTILE[1], staleness=index if time_s else None)
        for index, (outcome, time_s) in enumerate(outcomes)
    ]
    extra = {"pseudo_precision": [None, 0.7, 0.8], "pseudo_recall": [None, 0.3, 0.4]}
    results = write_run(Path("run"), (0.123456, 0.2, 0.345678), attempts, HOSTILE[0], {HOSTILE[1]: HOSTILE[0]}, **extra)
    write_report(results)
    page.open(results.folder / "report.html")
    assert (page.find("h1").text, page.driver.title) == (HOSTILE[0], f"{HOSTILE[0]} · fedcav-sim")
    assert page.texts(".tiles dt + dd") == ["0.346", "3", "60%", "6 MB", "150 J", "0.500"]
    assert [(point["x"], point["y"]) for point in plotted(page, "accuracy") if point["series"] == "mAP50"] == [
        (float(row["sim_time_s"]), float(row["map50"])) for row in rows_of(results.folder / "results.csv")
    ]
    assert [row[:5] for row in page.table("outcome-table")[1:]] == [
        ["aggregated", "2", "40.0%", "6 MB", "60 J"],
        ["surplus", "2", "40.0%", "6 MB", "60 J"],
        [HOSTILE[0], "1", "20.0%", "3 MB", "30 J"],
    ]
    assert {(bar["label"], bar["series"]): bar["x"] for bar in plotted(page, "bytes")} == {
        ("download", "aggregated"): 4,
        ("download", "lost"): 6,
        ("upload", "aggregated"): 2,
        ("upload", "lost"): 3,
    }
    for chart in ("dispatches", "durations", "by-vehicle"):
        assert sum(bar["y"] for bar in plotted(page, chart)) == 5
    assert [(bar["x"] + 0.5, bar["y"]) for bar in plotted(page, "staleness")] == [(0, 1), (1, 1)]
    assert [point["y"] for point in plotted(page, "pseudo-labels")] == [0.7, 0.8, 0.3, 0.4]
    assert [bar["label"] for bar in plotted(page, "map-by-weather")] == ["fog (5)"] * 2
    assert page.table("class-table")[1:] == [[HOSTILE[0], "10", "0.438", "0.250"], [HOSTILE[1], "10", "0.562", "0.250"]]
    for chart in ("classes", "by-device"):
        assert set(HOSTILE) <= set(page.texts(f"[data-chart={chart}] text"))
    assert ["via", HOSTILE[1]] in page.table("story-row")
    assert [row["value"] for row in rows_of(results.folder / "participation.csv")] == [HOSTILE[0], f"'{HOSTILE[1]}"]
    bar = page.find("[data-chart=classes] .mark-rect path")
    ActionChains(page.driver, 0).scroll_to_element(bar).move_to_element(bar).perform()
    assert HOSTILE[0] in page.until("document.getElementById('vg-tooltip-element')?.textContent")


@pytest.mark.parametrize("case", ["no attempt", "no aggregation", "no radio"])
def test_a_run_in_which_little_happens_still_gets_a_page(page, dataset, case):
    if case == "no radio":
        results = drive(Path("run"), dataset, {"network": "ideal"})
    else:
        results = write_run(Path("run"), (None,), [attempt(0, 0, "deadline")] * (case == "no aggregation"))
        write_report(results)
    page.open(results.folder / "report.html", width=360)
    assert "Nothing was trained" in page.find(".lead").text
    assert (len(page.texts("#map")), len(page.texts("#story"))) == (case == "no radio", case != "no attempt")
    assert "nan" not in page.find("body").text.lower().split()
    assert not overflows(page)


def test_the_page_of_another_task_draws_each_of_its_metrics(page):
    page.open(report(write_forecasting_run(Path("run"), (9.0, 6.0, 4.0))).page)
    assert [point["y"] for point in plotted(page, "ade_m-over-time")] == [9, 6, 4]
    assert [point["y"] for point in plotted(page, "reward-over-time")] == [-18, -12, -8]
    assert ["Training", "5 s; job of 8 examples"] in page.table("story-facts")


def test_a_sweep_shows_its_statistics_and_links_to_its_cells(page):
    root, cells = Path("sweep"), []
    for index, (size, name, seed) in enumerate((n, v, s) for n in (10, 100) for v in HOSTILE for s in (0, 1)):
        keys, folder = {"fleet.size": size, "variant": name, "seed": seed}, root / f"cell #{index}"
        if index < 7:
            write_report(write_run(folder, (0.1, 0.2 + index**2 / 100), scenario={"note": name}))
        cells.append(Cell(keys, folder, None if index < 7 else HOSTILE[0]))
    write_sweep_report(compare(root, cells, Target(0.25)))
    page.open(root / "report.html")
    means = [row for row in rows_of(root / "means.csv") if row["metric"] == "map50"]
    assert [row[3] for row in page.table("main-table")[1:4]] == [
        f"{float(row['mean']):.3f} ± {float(row['high']) - float(row['mean']):.3f}" for row in means[:3]
    ]
    assert page.table("main-table")[4][:4] == ["100", HOSTILE[1], "1 (1 failed)", "0.560"]
    assert [point["y"] for point in plotted(page, "map50-by-fleet-size")] == [float(row["mean"]) for row in means]
    assert [point["x"] for point in plotted(page, "map50-paired-variant")] == pytest.approx([0.06, 0.2])
    assert page.texts("[data-chart=curves-fleet-size-10] .role-legend-label text") == list(HOSTILE)
    assert len(page.texts("[data-chart=curves-fleet-size-10] .mark-area path")) == 2
    assert page.texts("#failed .failed") == [f"Failed: {HOSTILE[0]}"]
    assert page.texts("details .note") == ["It is run. 7 runs"]
    assert page.table("variant-table")[1:] == [[name, f"note: {name}"] for name in HOSTILE]
    assert (
        page.value("document.querySelector('#cell-table a').href.split('?')[0]")
        == (cells[0].folder / "report.html").resolve().as_uri()
    )

    page.size(360, 700)
    page.driver.find_element("xpath", "//button[.='Attempts lost']").click()
    page.until("document.body.dataset.ready")
    assert {"0", "20"} <= set(page.texts("[data-chart=lost_share-by-variant] .role-axis-label text"))  # all are 25 %
    page.driver.find_element("xpath", "//button[.='Time to target']").click()
    page.until("document.body.dataset.ready")
    assert [point["at_least"] for point in plotted(page, "time_to_target_s-by-variant") if point["at_least"]] == [
        200
    ] * 2
    assert not overflows(page)


def test_the_cells_of_a_sweep_share_one_script_and_work_when_it_is_moved(page):
    keys = ["duration_s=200", "traffic.horizon_s=0", "fleet.size=10", "federation.mode=sync,async"]
    done = fedcav_sim.sweep("highway", keys, train=False)
    root = Path("moved #1")
    shutil.unpack_archive(shutil.make_archive("zipped", "zip", done.folder), root)
    shutil.rmtree(done.folder)
    (script,) = root.glob("*.js")
    first, second = (root / cell.folder.name for cell in done.cells)
    assert 4 * (first / "report.html").stat().st_size < script.stat().st_size

    def shows_its_run(folder):
        page.open(folder / "report.html")
        drawn = sum(bar["x"] for bar in plotted(page, "outcomes"))
        return drawn == len(rows_of(folder / "attempts.csv")) > 0 and not page.texts("#no-scripts")

    assert shows_its_run(first)
    assert page.requests() == [page.driver.current_url, script.resolve().as_uri()]
    assert page.complaints() == []

    alone = second.move(Path("alone"))
    page.driver.get((alone / "report.html").resolve().as_uri())
    assert "fedcav-sim report" in page.find("#no-scripts").text
    report(alone)
    assert shows_its_run(alone)


def test_a_page_without_the_chart_library_says_so_and_works_otherwise(page, dataset, monkeypatch):
    monkeypatch.setattr(vega, "bundle", lambda: None)
    page.open(drive(Path("run"), dataset).folder / "report.html")
    assert "ulimit -v" in page.find("#no-charts").text
