import pytest

from browser import CHROMIUM, DRIVER, Browser


@pytest.fixture(scope="module")
def chromium():
    if not (CHROMIUM and DRIVER):
        pytest.skip("needs chromium and chromedriver on the PATH")
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def page(chromium):
    """The browser. The test must leave its console silent, and have fetched nothing but the page."""
    yield chromium
    assert chromium.complaints() == []
    assert chromium.requests() == [chromium.driver.current_url.partition("#")[0]]
    assert chromium.texts("b:not([data-state])") == []
