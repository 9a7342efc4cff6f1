"""The manual's site, built as `make docs` builds it."""

import ast
import inspect
import re
import shutil
import subprocess
import sys
from pkgutil import resolve_name

import pytest

import fedcav_sim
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
        assert browser.complaints() == []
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


def documented(site):
    """Each class, function and member that the API pages describe, by its full name, with the text under it."""
    entry = re.compile(r'<dt class="sig sig-object py" id="([\w.]+)">.*?<dd>(.*?)(?=<dl class="py|</dd>)', re.DOTALL)
    pages = "".join(page.read_text() for page in (site / "reference/api").glob("*.html"))
    return {name: re.sub("<[^>]+>", "", text).strip() for name, text in entry.findall(pages)}


def plug_in_interfaces():
    """The classes that the code lets a scenario's `my_file.py:MyClass` derive from, and those that users build on."""
    found = {"TrackTask", "Policy"}
    for file in [*ROOT.glob("fedcav/**/*.py"), *ROOT.glob("sim/**/*.py")]:
        found.update(re.findall(r"one_of\(([A-Z]\w+),", file.read_text()))
    return found


def test_the_api_reference_has_every_plug_in_interface_with_what_a_user_must_define(site):
    texts = documented(site)
    classes = {name.rpartition(".")[2]: name for name in texts}
    assert len(plug_in_interfaces()) >= 18
    for interface in plug_in_interfaces():
        name = classes[interface]
        assert texts[name]
        kind = resolve_name(name)
        for method in kind.__abstractmethods__ & vars(kind).keys():
            assert texts[f"{name}.{method}"]


def test_the_api_reference_has_all_that_the_package_exports_and_the_examples_import(site):
    names = {f"fedcav_sim.{name}" for name in fedcav_sim.__all__ if name != "__version__"}
    for file in ROOT.glob("examples/plugins/*.py"):
        imports = (node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom))
        names |= {f"{node.module}.{one.name}" for node in imports if "fedcav" in node.module for one in node.names}
    described = {name.rpartition(".")[2] for name, text in documented(site).items() if text}
    missing = {name for name in names if name.rpartition(".")[2] not in described}
    assert not {
        name for name in missing if inspect.isclass(resolve_name(name)) or inspect.isfunction(resolve_name(name))
    }


def test_the_readmes_links_lead_to_files_and_headings(site):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", (ROOT / "README.md").read_text()):
        assert (ROOT / path).exists(), path
        if anchor:
            assert f'id="{anchor}"' in (site / path.removeprefix("docs/")).with_suffix(".html").read_text(), anchor
