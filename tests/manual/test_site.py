"""The manual's site, built as `make docs` builds it."""

import re
import shutil
import subprocess
import sys

import pytest

from browser import CHROMIUM, DRIVER, Browser
from support import ROOT


def build(source, target, *options):
    command = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", *options, source, target]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    done = build(ROOT / "docs", folder)
    assert done.returncode == 0, done.stderr
    return folder


def test_every_page_is_in_the_sidebar(site):
    sidebar = set(re.findall(r'class="reference internal" href="([^"#]+)\.html"', (site / "index.html").read_text()))
    pages = {page.relative_to(ROOT / "docs").with_suffix("").as_posix() for page in (ROOT / "docs").rglob("*.md")}
    assert pages - sidebar == {"index"}


def test_no_page_loads_anything_from_another_host(site):
    loads = re.compile(r"""(<(script|link|img|iframe)[^>]+(src|href)=|url\(|@import )["']?(https?:)?//""")
    assert [
        file for file in site.rglob("*") if file.suffix in (".html", ".css") and loads.search(file.read_text())
    ] == []


@pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs Chromium and its driver")
def test_search_works_from_local_files(site):
    browser = Browser()
    try:
        browser.driver.get((site / "search.html").as_uri() + "?q=PyTorch")
        browser.until("document.querySelector('ul.search a[href*=\"how-to/install.html\"]')")
        assert all(url.startswith("file:") for url in browser.requests())
    finally:
        browser.driver.quit()


def test_a_broken_link_anchor_or_picture_fails_the_build(tmp_path):
    shutil.copytree(ROOT / "docs/_site", tmp_path / "docs/_site")
    shutil.copy(ROOT / "docs/conf.py", tmp_path / "docs")
    for folder in ("", "tutorials", "how-to", "reference", "explanation"):
        (tmp_path / "docs" / folder).mkdir(exist_ok=True)
        (tmp_path / "docs" / folder / "index.md").write_text("# A page\n\n## A heading\n")
    links = "[a](index.md#a-heading) [b](index.md#no-heading) [c](no-page.md) [d](../no-file.py) ![e](no-picture.png)"
    (tmp_path / "docs/links.md").write_text(f"# Links\n\n{links}\n")
    done = build(tmp_path / "docs", tmp_path / "site", "--builder", "dummy")
    assert done.returncode
    assert sorted(re.findall(r"no-\w+", done.stderr)) == ["no-file", "no-heading", "no-page", "no-picture"]
