"""The downloads and the printout of charts, which both kinds of page share."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from fedcav_sim.commands.report import report
from page_support import LAPTOP_PX, PHONE_PX, needs_pdftotext, printed, saved
from report_support import HOSTILE, write_run


@pytest.mark.parametrize("width", [LAPTOP_PX, PHONE_PX])
def test_a_chart_is_saved_as_svg_png_and_its_data(page, width):
    page.open(report(write_run(Path("run")).folder).page, width)
    assert len(page.texts("[data-chart] + .downloads")) == len(page.texts("[data-chart]"))
    svg = ElementTree.parse(saved(page, "classes.svg")).getroot()
    assert set(HOSTILE) <= set(svg.itertext())
    png = Image.open(saved(page, "classes.png"))
    assert (png.width, png.getpixel((0, 0))) == (3 * int(svg.get("width")), (255, 255, 255, 255))
    header, *rows = csv.reader(saved(page, "classes.csv").read_text().splitlines())
    assert header[-1] == "AP"
    assert {(name, float(ap)) for series, name, ap in rows if series == "AP50"} == {
        (HOSTILE[0], 0.4375),
        (f"'{HOSTILE[1]}", 0.5625),
    }


@needs_pdftotext
def test_no_printed_chart_is_cut_and_the_screen_is_as_before(page):
    page.open(report(write_run(Path("run")).folder).page)
    widths = "[...document.querySelectorAll('[data-chart] svg')].map(svg => svg.clientWidth).join()"
    before = page.value(widths)
    sheets = [" ".join(sheet.split()) for sheet in printed(page)]
    assert len(sheets) > 2 and not any("Save as" in sheet for sheet in sheets)
    for figure in page.driver.find_elements("css selector", "figure:has([data-chart])"):
        title = figure.find_element("css selector", "figcaption").text
        axis = figure.find_element("css selector", "[aria-label^=X-axis] .role-axis-title").get_property("textContent")
        assert any(title in sheet and axis in sheet for sheet in sheets), title
    page.until(f"{widths} === '{before}'")
    assert page.texts(".on-paper") == []
