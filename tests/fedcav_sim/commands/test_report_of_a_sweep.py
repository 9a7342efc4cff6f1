"""From the command line: a real sweep with variants and a failed cell, and what `report` makes of it."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from fedcav_sim.cli.main import app
from fedcav_sim.reporting.sweep_charts import curve_charts, metric_charts
from fedcav_sim.results.comparison import Cell, compare
from fedcav_sim.results.typeset import Table
from page_support import needs_pdftotext
from report_support import HOSTILE, write_run

SELECTOR = """
from fedcav_sim.engine.selectors import Selector

class Broken(Selector):
    def select(self, candidates, count):
        raise RuntimeError("<b>no luck")
"""


def command(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    return done.exit_code, done.stdout


def test_a_sweep_with_a_failed_variant_gives_its_tables_figures_and_a_gif():
    Path("mine.py").write_text(SELECTOR)
    Path("town.yaml").write_text(
        "base: highway\nduration_s: 200\ntraffic: {horizon_s: 0}\nfleet: {size: 6}\n"
        "sweep:\n  variants:\n    plain: {}\n    eager: {federation.mode: async}\n"
        "    broken: {federation.selection: 'mine.py:Broken'}\n"
    )
    status, text = command("sweep", "town.yaml", "--no-train", "--out", "s", "--workers", 1)
    assert status == 1 and re.search(r"broken +0 \(1 failed\)", text)
    page = Path("s/report.html").read_text()
    assert "<h1>town by variant</h1>" in page and "1 run failed" in page
    assert "RuntimeError: &lt;b&gt;no luck" in page
    assert re.search(r"eager</td><td[^>]*>federation.mode: async; federation.algorithm: fedasync", page)

    status, text = command("report", "s", "--metrics", "energy_j", "--figures")
    assert status == 0 and re.match(r"Variant +Seeds +Energy \(k?J\)\n", text)
    names = ("curves", "energy_j-by-variant", "energy_j-paired-variant")
    figures = {f"{name}.{form}" for name in names for form in ("pdf", "png")}
    assert {path.name for path in Path("s/figures").glob("[!.]*")} == figures

    (cell,) = Path("s").glob("variant=eager-*")
    assert 'data-cell="variant=eager"><a href="../report.html">' in (cell / "report.html").read_text()
    assert command("report", cell, "--gif", "--gif-to-s", 3)[0] == 0
    assert Image.open(cell / "figures/replay.gif").is_animated


def test_the_figures_of_many_variants_fit_a_page_and_set_each_against_the_first():
    names = [f"variant_{number}" for number in range(17)]
    folder = write_run(Path("run")).folder
    found = compare(Path("s"), [Cell({"variant": name}, folder) for name in names])
    legends = [chart.spec["encoding"]["color"]["scale"]["domain"] for chart in curve_charts(found)]
    assert legends == [[names[0], *names[start : start + 4]] for start in (1, 5, 9, 13)]
    means, paired = metric_charts(found)["map50"]
    assert [row["label"] for row in paired.spec["data"]["values"]] == names[1:]
    assert means.spec["height"] / 17 * 45 * 2 / 3 < 500  # in points, for 45 variants; an article's page has 550


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs and graphicx, on the PATH")
@needs_pdftotext
def test_the_latex_compiles_within_the_margins_and_names_stay_text():
    names = [*HOSTILE, r"\input{x} 5% & $#", "[μ]^^41~*"]
    rows = [[name, *["↑ −0.123 ± 0.010", "≥ 700 (0/5 reached)"] * 4] for name in names * 15]
    Path("table.tex").write_text(Table(["Variant", *"ABCDEFGH"], rows, note="↑ one\n\\two").latex())
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{table}\end{document}"
    Path("paper.tex").write_text(paper)
    log = subprocess.run(["pdflatex", "-halt-on-error", "paper"], input="", capture_output=True, text=True)
    assert log.returncode == 0 and "Overfull" not in log.stdout
    text = subprocess.run(["pdftotext", "paper.pdf", "-"], capture_output=True, text=True).stdout
    assert all(name in text for name in names[:3])
