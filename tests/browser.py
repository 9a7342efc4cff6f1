"""Headless Chromium, kept off the network, with what a page logs and asks for."""

import json
import os
import shutil

from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DRIVER = shutil.which("chromedriver")
_SWITCHES = (
    "--headless=new",
    "--no-sandbox",  # it cannot start as root otherwise
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--disable-breakpad",
    "--no-pings",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


class Browser:
    def __init__(self):
        os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
        options = webdriver.ChromeOptions()
        options.binary_location = CHROMIUM
        for switch in _SWITCHES:
            options.add_argument(switch)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(DRIVER))
        self.driver.get("about:blank")

    def open(self, page, width=1366, height=768):
        self.size(width, height)
        self.complaints(), self.requests()
        self.driver.get(page.resolve().as_uri())
        self.until("document.body.dataset.ready")

    def size(self, width, height):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def until(self, expression):
        return WebDriverWait(self.driver, 30, 0.05).until(lambda _: self.value(expression), expression)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def type(self, selector, text):
        """Replace the field's text, and press Enter."""
        self.find(selector).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text, Keys.ENTER)

    def settle(self):
        """Wait until what has been asked for is drawn."""
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def point(self, selector, x, y):
        """Scroll to the element, and return where this point of it, inside its border, is in the window."""
        corner = """const one = document.querySelector(arguments[0]);
            (one.closest("#timeline") ?? one).scrollIntoView({block: "nearest"});
            const {left, top} = one.getBoundingClientRect();
            return [left + one.clientLeft, top + one.clientTop];"""
        left, top = self.driver.execute_script(corner, selector)
        return left + x, top + y

    def mouse(self, *points):
        """Press at the first point of the window, move through the rest, and let go."""
        steps = [("mousePressed", points[0]), *(("mouseMoved", at) for at in points[1:]), ("mouseReleased", points[-1])]
        for kind, (x, y) in steps:
            event = {"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)
        self.settle()

    def wheel(self, point, down_px):
        event = {"type": "mouseWheel", "x": point[0], "y": point[1], "deltaX": 0, "deltaY": down_px}
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)
        self.settle()

    def touch(self, *poses):
        """Put fingers on the points of the first pose, move them through the rest, and lift them."""
        for kind, pose in [("touchStart", poses[0]), *(("touchMove", pose) for pose in poses[1:]), ("touchEnd", [])]:
            fingers = [{"id": finger, "x": x, "y": y} for finger, (x, y) in enumerate(pose)]
            self.driver.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        self.settle()

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(one => one.textContent)")

    def table(self, name):
        return self.value(f"[...document.getElementById('{name}').rows].map(r => [...r.cells].map(c => c.textContent))")

    def complaints(self):
        """Everything on the console since the last call, warnings too."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def requests(self):
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        urls = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
        return [url for url in urls if not url.startswith("data:")]
