"""What a reader takes away from a page: the files that its buttons save, and its printout."""

import json
import shutil
import subprocess
from base64 import b64decode
from pathlib import Path
from tempfile import mkdtemp

import pytest
from selenium.webdriver.support.wait import WebDriverWait

LAPTOP_PX = 1366
PHONE_PX = 360
needs_pdftotext = pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler's pdftotext on the PATH")


def saved(page, name):
    """Click the button that saves the file of this name, and return that file."""
    folder = Path(mkdtemp(dir=".")).resolve()
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)})
    page.find(f".downloads button[title={json.dumps(name)}]").click()
    WebDriverWait(page.driver, 30, 0.05).until(lambda _: [path.name for path in folder.iterdir()] == [name], name)
    return folder / name


def printed(page):
    """Print the page on A4, and return the text of each sheet."""
    paper = {"paperWidth": 8.27, "paperHeight": 11.69}
    pdf = b64decode(page.driver.execute_cdp_cmd("Page.printToPDF", paper)["data"])
    text = subprocess.run(["pdftotext", "-layout", "-", "-"], input=pdf, capture_output=True, check=True).stdout
    return text.decode().split("\f")[:-1]
