"""A sweep's page as its reader uses it, on a laptop and on a phone."""

import csv
import json

import pytest
from selenium.webdriver import ActionChains

from fedcav_sim.reporting.run_page import write_report
from fedcav_sim.reporting.sweep_page import write_sweep_report
from fedcav_sim.results.comparison import Cell, compare
from fedcav_sim.results.targets import Target
from page_support import LAPTOP_PX, PHONE_PX, needs_pdftotext, printed, saved
from report_support import HOSTILE, attempt, write_run

FINALS = {"sync": (0.50, 0.56, 0.52), HOSTILE[1]: (0.55, 0.53, 0.54)}
UPDATES = {"sync": (3, 4, 5), HOSTILE[1]: (13, 14, 16)}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Two modes that tie in their score, though the second has far more updates."""
    root = tmp_path_factory.mktemp("sweep #")
    cells = []
    for mode, algorithm in zip(FINALS, ("fedavg", "fedasync"), strict=True):
        for seed, (final, updates) in enumerate(zip(FINALS[mode], UPDATES[mode], strict=True)):
            outcomes = ["aggregated"] * updates + ["deadline"] * 2 + ["run_ended"]
            attempts = [attempt(index % 4, index, outcome) for index, outcome in enumerate(outcomes)]
            scenario = {"seed": seed, "federation": {"mode": mode, "algorithm": algorithm}}
            results = write_run(root / f"{algorithm} #{seed}", (0.1, 0.3, final), attempts, "metro", scenario)
            cells.append(Cell({"federation.mode": mode, "seed": seed}, results.folder))
    write_report(results)
    return write_sweep_report(compare(root, cells, Target(0.4)))


@pytest.fixture(scope="module", params=[LAPTOP_PX, PHONE_PX])
def opened(request, chromium, sweep):
    chromium.driver.switch_to.new_window("tab")  # which has no view to restore
    chromium.open(sweep.folder / "report.html", request.param)
    return chromium


@pytest.fixture
def page(opened):
    """The page stays open from one test to the next, since drawing it takes most of their time."""
    yield opened
    assert opened.complaints() == []
    assert all(url.startswith("file:") for url in opened.requests())
    assert not opened.value("document.documentElement.scrollWidth > innerWidth")


def box(page, selector):
    return page.value(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")


def test_the_lead_of_a_tie_names_no_best(page):
    lead = page.find(".lead").text
    assert "from 0.527 to 0.540. No clear difference" in lead
    assert not any(word in lead for word in ("best", *FINALS))


def test_it_names_the_scenario_and_the_algorithm_that_changed_with_the_mode(page):
    assert page.find("h1").text == "metro by federation.mode"
    assert f"the algorithm (sync: fedavg; {HOSTILE[1]}: fedasync) changed too" in page.find(".note").text


def test_a_table_marks_what_is_beyond_chance_and_explains_each_metric(page):
    header, _, second = page.table("main-table")
    assert dict(zip(header, second, strict=True))["mAP50"] == "0.540 ± 0.025"
    assert page.texts("#main-table .clear")[0] == "↑ 14.3 ± 3.8"
    assert page.texts("#paired-table .clear")[0] == "↑ +10.3 ± 1.4"
    assert page.texts("#main-meanings dt") == [title.split(" (")[0] for title in header[2:]]
    assert page.find("#main-meanings dd").is_displayed()
    hints = page.value("[...document.querySelectorAll('#means-table th[title]')].map(head => head.title)")
    assert hints == page.texts("#all-meanings dd") and len(set(hints)) == len(page.table("means-table")[0]) - 2


def test_the_first_column_stays_in_view(page):
    name, figure = "#paired-table td.name", "#paired-table td:last-child"
    before = box(page, name), box(page, figure)
    page.value("document.getElementById('paired-table').parentElement.scrollTo(9999, 0)")
    assert box(page, name)["left"] == before[0]["left"]
    assert box(page, name)["right"] <= box(page, figure)["left"] < before[1]["left"]


def test_the_attempts_of_a_run_are_accounted_for(page):
    header, first, *_ = page.table("cell-table")
    assert list(zip(header, first, strict=True))[-4:] == [
        ("Attempts", "6"),
        ("Aggregated", "3"),
        ("Lost", "2"),
        ("Under way", "1"),
    ]
    assert "add up to the attempts" in page.find("#cells p").text


def test_the_target_is_a_line_on_the_curves(page):
    points = "[...document.querySelectorAll('[data-chart=curves] .role-mark.mark-symbol path')]"
    heights_px = dict(page.value(f"{points}.map(mark => [mark.__data__.datum.y, mark.__data__.y])"))
    line_px = page.value("document.querySelector('[data-chart=curves] .role-mark.mark-rule line').__data__.y")
    assert line_px == pytest.approx(heights_px[0.3] + (heights_px[0.3] - heights_px[0.1]) / 2)
    assert "target 0.4" in page.texts("[data-chart=curves] text")


@pytest.mark.parametrize("pointer", ["finger", "mouse"])
def test_a_point_tells_its_figures(page, pointer):
    chart, figure = {"mouse": ("by", "0.526667"), "finger": ("paired", "beyond chance")}[pointer]
    selector = f"[data-chart=map50-{chart}-federation-mode] .role-mark.mark-symbol path"
    page.value(f"document.querySelector('{selector}').scrollIntoView({{block: 'center'}})")
    if pointer == "mouse":
        ActionChains(page.driver, 0).move_to_element_with_offset(page.find(selector), 6, 0).perform()
    else:
        at = box(page, selector)
        finger = {"x": at["x"] + at["width"] / 2, "y": at["y"] + at["height"] / 2}
        for kind, touches in (("touchStart", [finger]), ("touchEnd", [])):
            page.driver.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
    page.until(f"document.querySelector('#vg-tooltip-element.visible')?.textContent.includes('{figure}')")


def test_a_table_is_saved_as_csv_and_latex_and_a_chart_as_svg(page, sweep):
    rows = list(csv.DictReader(saved(page, "main-table.csv").read_text().splitlines()))
    assert [row["federation.mode"] for row in rows] == ["sync", f"'{HOSTILE[1]}"]
    means = sweep.means.query("metric == 'map50'")
    for column, name in (("mean", "map50"), ("high", "map50_high")):
        assert [float(row[name]) for row in rows] == means[column].tolist()
    assert saved(page, "main-table.tex").read_text() == (sweep.folder / "main.tex").read_text()
    assert "target 0.4" in saved(page, "curves.svg").read_text()


@needs_pdftotext
def test_a_printed_table_is_whole(page):
    text = "".join("".join(printed(page)).split())
    for name in ("main-table", "paired-table", "cell-table"):
        cells = [cell for row in page.table(name)[1:] for cell in row]
        assert [cell for cell in cells if "".join(cell.split()) not in text] == []


def test_a_cell_has_its_keys_in_the_title_and_leads_back_to_the_view_that_was_left(page):
    for selector in (".choices [value=lost_share]", "#means summary"):
        page.find(selector).click()
    page.until("document.body.dataset.ready")
    page.value("document.querySelector('#cell-table a').scrollIntoView({block: 'center'})")
    top_px = box(page, "#cells")["top"]
    page.find("#cell-table a").click()
    page.until("document.querySelector('h1 small')")
    keys = f"federation.mode={HOSTILE[1]}, seed=2"
    assert (page.find("h1").text, page.driver.title) == (f"metro {keys}", f"{keys} · metro · fedcav-sim")
    page.find("#way-back a").click()
    page.until("document.querySelector('.choices') && document.body.dataset.ready")
    assert page.texts(".choices [aria-pressed=true]") == ["Attempts lost"]
    assert page.find("[data-chart=lost_share-by-federation-mode] svg").is_displayed()
    assert page.find("#means-table").is_displayed()
    page.until(f"Math.abs(document.getElementById('cells').getBoundingClientRect().top - {top_px}) < 2")
