"""Headless Chromium and Firefox."""

import os
import shutil

from selenium import webdriver

_FLAGS = [
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"),
    *("disable-background-networking", "disable-component-update", "disable-dev-shm-usage"),
]


class Looking:
    def each(self, selector, expression="e.textContent"):
        """A script's expression for each element `e` that the selector finds."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.execute_script(script, selector)

    def one(self, selector):
        return self.find_element("css selector", selector)


class Firefox(Looking, webdriver.Firefox):
    def __init__(self):
        options = webdriver.FirefoxOptions()
        options.add_argument("--headless")
        super().__init__(options, webdriver.FirefoxService(shutil.which("geckodriver")))


class Browser(Looking, webdriver.Chrome):
    def __init__(self):
        driver = shutil.which("chromedriver")
        assert driver, "These tests need Chromium and chromedriver: run `make chromium`."
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or ""  # else the driver finds Chrome
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in _FLAGS + ["no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(f"--{flag}")
        super().__init__(options, webdriver.ChromeService(driver))

    def visit(self, page, width=1280, height=800):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.get(page.as_uri())
