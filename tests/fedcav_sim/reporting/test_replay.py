"""The map, the timeline and the story of a run's page, as a reader uses them on a laptop and on a phone.

The tests share two pages, which are opened only when the test before had another.
"""

import json
import re
import shutil
from io import BytesIO
from pathlib import Path
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageColor

import fedcav_sim
from fedcav_sim.reporting.palette import MAP, STATES
from fedcav_sim.results.phrases import quantity
from fedcav_sim.results.replay import load_replay
from page_support import LAPTOP_PX, PHONE_PX, needs_pdftotext, printed, saved
from report_support import HOSTILE, drive
from support import standing, write_dataset, write_tracks

HEIGHT_PX = 640
RELEASED_RUN = Path(__file__).parents[2] / "released/7261f64/run"


@pytest.fixture(params=[LAPTOP_PX, PHONE_PX])
def width(request):
    return request.param


@pytest.fixture(scope="module", autouse=True)
def _no_other_charts():
    """They would take most of the time of each opening and resizing, and test_taking_away.py has them."""
    sections = {name: [] for name in ("headline", "outcomes", "costs", "fleet", "model")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fedcav_sim.reporting.run_page.run_charts", lambda _: sections)
        yield


@pytest.fixture(scope="module")
def storm(tmp_path_factory):
    keys = ["duration_s=950", "federation.clients_per_round=8"]
    return fedcav_sim.run("night_storm", keys, out=tmp_path_factory.mktemp("storm"), train=False)


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """Vehicle n of 400 drives east at 10 m/s along y = 5n. 3 parks from 1 s to 25 s, in its first download.

    399 sets out at 40 s.
    """
    tracks = [{second: (10.0 * second, 5.0 * vehicle) for second in range(60)} for vehicle in range(400)]
    tracks[3] = standing(0, 15, until_s=1) | dict.fromkeys(range(25, 60), (0, 15))
    tracks[399] = {second: place for second, place in tracks[399].items() if second >= 40}
    keys = {
        "traffic.source": str(write_tracks(tracks)),
        "network.measured": {"up": 0.5, "down": 4, "startup_s": 0.25},
        "federation": {"deadline_s": 28, "clients_per_round": 400, "period_s": 29},
    }
    dataset = write_dataset(tmp_path_factory.mktemp("images"), train=400, val=2)
    return drive(tmp_path_factory.mktemp("crowd"), dataset, keys)


@pytest.fixture
def visit(chromium):
    """Opens a run's page at a width and a link. The test must leave the console silent, and fetch nothing else."""

    def visit(run, width, link="t=0"):
        if not chromium.driver.current_url.startswith((run.folder / "report.html").resolve().as_uri()):
            chromium.open(run.folder / "report.html", width, HEIGHT_PX)
        chromium.size(width, HEIGHT_PX)
        chromium.settle()
        chromium.value(f"""document.getElementById('map-all').click(),
            history.replaceState(null, '', '#{link}&list=all&timeline=0,1e9,0'),
            dispatchEvent(new Event('hashchange'))""")
        chromium.settle()
        return chromium

    yield visit
    assert not chromium.value("document.documentElement.scrollWidth > innerWidth")
    assert chromium.complaints() == []
    assert all(url.endswith("report.html") or url.startswith("blob:") for url in chromium.requests())


def told(page):
    """The vehicle and the dispatch of the attempt whose story is shown."""
    row = dict(page.table("story-row"))
    return int(row["vehicle"]), float(row["start_s"])


def link_of(page):
    page.value("document.getElementById('copy-link').click()")
    return page.value("document.querySelector('#link input').value")


def view_of(page):
    """The middle of the map in metres, and its zoom."""
    return json.loads(f"[{dict(parse_qsl(link_of(page).partition('#')[2]))['map']}]")


def seen(page):
    """All that a link should restore."""
    pictures = page.value("[map.toDataURL(), timeline.firstElementChild.toDataURL()]")
    controls = page.value("[place.value, clock.value, speed.value, vehicle.value, follow.ariaPressed]")
    return [*map(hash, pictures), *controls, told(page)]


def rate_columns(page, start_s):
    """The rate chart as it is on the screen: the pixels of each column, and the bytes that its axes make of those."""
    marks = "document.querySelectorAll('#rates .role-mark.mark-rect')"
    page.until(f"{marks}[1]?.firstChild?.__data__.datum.from_s === {start_s}")

    def per_px(axis):
        labels = f"document.querySelectorAll('#rates [aria-label^={axis}-axis] .role-axis-label text')"
        ticks = page.value(f"[...{labels}].map(one => [one.textContent, one.__data__.{axis.lower()}])")
        (first, first_px), (last, last_px) = ticks[0], ticks[-1]
        return abs((float(last.replace(",", "")) - float(first.replace(",", ""))) / (last_px - first_px))

    each = "[one.getAttribute('fill'), one.getBBox().width, one.getBBox().height]"
    found = page.value(f"[...{marks}[1].children].map(one => {each})")
    columns = pd.DataFrame(found, columns=["fill", "width", "height"])
    bits_per_px = per_px("X") * per_px("Y") * 1e6
    return columns.assign(bytes=columns["width"] * columns["height"] * bits_per_px / 8)


def assert_area_is_bytes(page, row):
    drawn = rate_columns(page, row["start_s"]).groupby("fill")["bytes"].sum()
    areas = [drawn.get(STATES[state], 0) for state in ("downloading", "uploading")]
    assert areas == pytest.approx([row["down_bytes"], row["up_bytes"]], rel=0.002)


def pixels_in(page, colour):
    """How many pixels of the map have this colour."""
    image = Image.open(BytesIO(page.find("#map").screenshot_as_png)).convert("RGB")
    return int((np.asarray(image) == ImageColor.getrgb(colour)).all(axis=2).sum())


def test_a_cross_tells_its_own_attempt_and_not_the_next(visit, storm, width):
    attempts = storm.attempts
    is_asked_again = attempts.groupby("vehicle")["start_s"].shift(-1) == attempts["end_s"]
    lost = attempts[is_asked_again & (attempts["outcome"] != "aggregated") & (attempts["vehicle"] < 19)].head(3)
    assert len(lost) == 3
    page = visit(storm, width)
    px_per_s = (page.value("timeline.firstElementChild.clientWidth") - 48) / storm.summary["sim_time_s"]
    for row, off_px in zip(lost.itertuples(), (0, 3, -3), strict=True):
        page.value("timeline.scrollTop = 0")
        page.mouse(page.point("#timeline canvas", 36 + row.end_s * px_per_s + off_px, 34.5 + 11 * row.vehicle))
        assert told(page) == (row.vehicle, row.start_s)
        assert page.value("time.valueAsNumber") == pytest.approx(row.end_s)


def test_a_rate_charts_area_is_the_bytes_moved(visit, storm, width):
    attempts = storm.attempts.query("down_bytes > 0")
    stalled = attempts["uncovered_s"].idxmax(), attempts["parked_s"].idxmax()
    for index in (attempts.index[0], (attempts["end_s"] - attempts["start_s"]).idxmin(), *stalled):
        assert_area_is_bytes(visit(storm, width, f"attempt={index}"), attempts.loc[index])


def test_the_storm_is_drawn_with_its_districts_and_its_outages(visit, storm, width):
    page = visit(storm, width, "t=300")
    assert page.find("#situation").text.endswith(". Conditions: overcast, dusk everywhere.")
    before = pixels_in(page, MAP["no_link"])
    assert page.texts("#events option")[1:4] == [
        "400 s: rain, night in centre; overcast, night in harbour, old_town and gardens",
        "500 s: rain, night in old_town",
        "600 s: centre goes down",
    ]
    page.find("#events option[value='700']").click()
    page.until("clock.value === '700'")
    assert page.find("#situation").text.endswith(
        "Down: mast, centre and old_town. "
        "Conditions: rain, night in centre and old_town; fog, night in harbour; snow, night in gardens."
    )
    assert pixels_in(page, MAP["no_link"]) > 10 * before + 500
    assert {"site down", "district", "night", "rain", "fog", "snow"} <= set(page.texts("#ground-legend li"))

    svg = ElementTree.parse(saved(page, "map.svg")).getroot()
    words = {one.text: (float(one.get("x")), float(one.get("y"))) for one in svg.findall(".//{*}text")}
    assert {"mast (down)", "centre (down)", "old_town (down)", "harbour", "At 700 s"} <= set(words)
    assert words["rain, night"][0] < words["snow, night"][0] and words["snow, night"][1] < words["fog, night"][1]


def test_the_map_and_the_timeline_are_saved_as_svg_png_and_their_data(visit, storm, width):
    page = visit(storm, width, "t=720&attempt=0")
    for name in ("map", "timeline", "rates"):
        page.until(f"document.querySelector('[title=\"{name}.svg\"]')")
        svg = ElementTree.parse(saved(page, f"{name}.svg")).getroot()
        png = Image.open(saved(page, f"{name}.png")).convert("RGB")
        assert png.size == (3 * int(svg.get("width")), 3 * int(svg.get("height")))
        assert "downloading" in set(svg.itertext())
        assert ImageColor.getrgb(STATES["downloading"]) in {colour for _, colour in png.getcolors(10**6)}
    replay = load_replay(storm.folder)
    places = pd.read_csv(saved(page, "map.csv"))
    np.testing.assert_allclose(places[["x_m", "y_m"]], replay.tracks.at(np.arange(40), 720), atol=0.01)
    stretches = pd.read_csv(saved(page, "timeline.csv"))
    assert (stretches["until_s"] - stretches["from_s"]).groupby(stretches["vehicle"]).sum().tolist() == [950] * 40
    assert stretches.query("from_s <= 720 < until_s")["state"].tolist() == places["state"].tolist()
    legs = pd.read_csv(saved(page, "rates.csv"))
    assert legs["Bytes"].sum() == storm.attempts.loc[0, ["down_bytes", "up_bytes"]].sum()


def test_an_attempt_with_an_unbroken_link_shows_no_stall(visit, crowd, width):
    page = visit(crowd, width, "attempt=0")
    columns = rate_columns(page, 0).query("fill != @STATES['training']")
    is_flowing = columns["height"] > 0
    assert columns["width"][~is_flowing].sum() / columns["width"].sum() == pytest.approx(0.5 / 18.5)  # two start-ups
    heights = columns[is_flowing].groupby("fill")["height"]
    assert (heights.max() / heights.min()).tolist() == pytest.approx([1, 1], rel=1e-3)
    assert_area_is_bytes(page, crowd.attempts.loc[0])


def test_a_late_attempt_says_when_the_deadline_fell_and_what_was_left(visit, crowd, width):
    """Vehicle 3 downloads for 0.75 s, is parked for 24 s, needs 1.5 s more, trains, and starts to upload."""
    page = visit(crowd, width, "attempt=3")
    flowing_s = 28 - 26.5 - crowd.attempts.loc[3, "train_s"] - 0.25
    left = quantity(1e6 - flowing_s * 0.5e6 / 8, "B")
    assert page.find("#story-text").text.endswith(
        f"The deadline fell at 28 s, while it was uploading. It still had {left} to upload."
    )
    assert page.table("story-facts")[:2] == [["Download", "1 MB in 26.5 s"], ["Of that, parked", "24 s"]]
    assert [name for name, _ in page.table("story-facts")[2:6]] == ["Training", "Upload", "Deadline", "Left to upload"]
    assert page.until("document.querySelector('#rates .role-mark.mark-rule line')?.__data__.datum.from_s") == 28


def test_one_vehicle_among_400_is_found_followed_and_stepped_through(visit, crowd, width):
    page = visit(crowd, width, "t=10")
    page.type("#vehicle", "237")
    page.until("situation.textContent.startsWith('Vehicle 237 ')")
    assert page.find("#situation").text.startswith(f"Vehicle 237 ({HOSTILE[0]}) is uploading.")
    assert view_of(page)[:2] == [100, 1185] and view_of(page)[2] > 2
    assert page.value("timeline.scrollTop < 11 * 237 && 11 * 238 < timeline.scrollTop + timeline.clientHeight - 30")
    own = crowd.attempts.query("vehicle == 237")
    assert len(own) > 1
    for row in [*own.itertuples(), next(own.itertuples())][1:]:
        page.find("#next").click()
        page.settle()
        assert told(page) == (237, row.start_s)
        assert view_of(page)[:2] == pytest.approx([min(590, 10 * row.end_s), 1185], abs=0.1)

    page.mouse(page.point("#map", 100, 100), page.point("#map", 100, 150))
    assert page.find("#follow").get_attribute("aria-pressed") == "false"
    page.type("#vehicle", "400")
    assert "from 0 to 399" in page.value("vehicle.validationMessage")
    page.find("#everyone").click()
    assert page.find("#place").text.endswith(f"/ {len(crowd.attempts):,}")


def test_a_vehicle_that_has_yet_to_drive_is_found_where_it_sets_out(visit, crowd):
    page = visit(crowd, PHONE_PX, "t=10&vehicle=399")
    assert f"Vehicle 399 ({HOSTILE[0]}) has not driven yet." in page.find("#situation").text
    page.find("#follow").click()
    page.until("clock.value === '40'")
    assert view_of(page)[:2] == pytest.approx([400, 1995], abs=0.1)


def test_the_wheel_and_fingers_zoom_about_their_place_and_dragging_pans(visit, crowd, width):
    page = visit(crowd, width)
    size_px = np.array(page.value("[map.clientWidth, map.clientHeight]"))
    whole_px_per_m = min(size_px / np.ptp(np.reshape(load_replay(crowd.folder).atlas.bounds_m, (2, 2)), axis=0))

    def under(point_px):
        *middle_m, zoom = view_of(page)
        return middle_m + (point_px - size_px / 2) * (1, -1) / (zoom * whole_px_per_m)

    def at(point_px):
        return page.point("#map", *point_px.tolist())

    point_px = size_px // 2 - (-20, 60)
    place_m = under(point_px)
    page.wheel(at(point_px), -250)
    assert view_of(page)[2] == 2
    np.testing.assert_allclose(under(point_px), place_m, atol=4)
    story = told(page)
    page.mouse(at(point_px), at(point_px - (5, -30)), at(point_px := point_px - (15, -70)))
    np.testing.assert_allclose(under(point_px), place_m, atol=4)
    assert told(page) == story

    page.find("#map-all").click()
    place_m = under(point_px)
    page.touch(*([at(point_px - (0, reach)), at(point_px - (0, -reach))] for reach in (20, 40, 60)))
    assert view_of(page)[2] == pytest.approx(3, rel=0.01)
    np.testing.assert_allclose(under(point_px), place_m, atol=4)
    page.touch(*([at(point_px - (0, rise))] for rise in (0, 30, 60)))
    np.testing.assert_allclose(under(point_px - (0, 60)), place_m, atol=4)


def test_a_time_is_typed_and_a_link_restores_the_view(visit, crowd, width):
    page = visit(crowd, width)
    page.type("#vehicle", "120")
    page.value("next.click()")
    for text, time_s in (("0:42", 42), ("soon", 42), ("61", 42), ("37.25 s", 37.25)):
        page.type("#clock", text)
        page.settle()
        assert page.value("[time.valueAsNumber, clock.validity.valid]") == [time_s, text not in ("soon", "61")]
    for control in ("#speed option[value='60']", "#map-in", "#timeline-in"):
        page.find(control).click()
    page.until("location.hash.includes('speed=60')")
    page.find("#copy-link").click()
    link = page.find("#link input").get_property("value")
    assert link == page.driver.current_url
    before = seen(page)
    page.driver.get("about:blank")
    page.driver.get(link)
    page.until("document.body.dataset.ready")
    assert seen(page) == before
    assert abs(page.value("replay.getBoundingClientRect().top")) < 60

    page.value("location.hash = 't=x&attempt=1e9&vehicle=-1&map=1,NaN,0&list=<b>&speed=7'")
    page.until("vehicle.value === ''")
    assert page.value("[clock.value, speed.value]") == ["37.25", "60"]


@needs_pdftotext
def test_the_printout_has_the_map_every_row_of_the_timeline_and_the_story(visit, crowd, width):
    page = visit(crowd, width, "attempt=3")
    pieces = "[...document.querySelectorAll('[id^=printed] canvas')].map(one => [one.width, one.height])"
    page.value(f"addEventListener('beforeprint', () => window.pieces = {pieces}, {{once: true}})")
    sheets = [" ".join(sheet.split()) for sheet in printed(page)]
    assert not re.search("Save as|Copy link|Play", " ".join(sheets))
    assert any(all(words in sheet for words in ("Vehicle 3 (", "Rate (Mbit/s)", "Left to upload")) for sheet in sheets)
    _, *timeline = sizes = page.value("window.pieces")
    assert all(height / width < 1.3 for width, height in sizes)  # so each fits a sheet
    assert sum(height / 2 for _, height in timeline) > 400 * 11
    assert page.value(pieces) == []


def test_a_folder_of_the_first_release_opens_with_true_areas(visit, tmp_path):
    shutil.copytree(RELEASED_RUN, tmp_path / "run")
    fedcav_sim.report("run")
    run = fedcav_sim.load_results("run")
    for index in run.attempts.query("down_bytes > 0").drop_duplicates("outcome").index:
        page = visit(run, PHONE_PX, f"attempt={index}")
        assert_area_is_bytes(page, run.attempts.loc[index])
    assert "mean rate" in page.find("#rates-figure").text
