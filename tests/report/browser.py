"""The system's Chromium, headless, with no name but localhost to resolve."""

import base64
from pathlib import Path

CHROMIUM = "/usr/bin/chromium"
CHROMEDRIVER = "/usr/bin/chromedriver"
ARGUMENTS = [
    "--headless=new",
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


class Browser:
    """Elements are named by CSS selectors. `driver` is Selenium's own, for anything else."""

    def __init__(self):
        # Imported here because every run collects this folder, with or without Selenium.
        from selenium import webdriver

        options = webdriver.ChromeOptions()
        options.binary_location = CHROMIUM
        for argument in ARGUMENTS:
            options.add_argument(argument)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(CHROMEDRIVER))
        self._actions = webdriver.ActionChains
        self._errors = []

    def quit(self):
        self.driver.quit()

    def open(self, target, *, width=1280, height=900, dark=False):
        """Loads a Path or a URL, and forgets earlier errors. `dark` is the system's preference."""
        self.driver.get("about:blank")
        self.console_errors()
        self._errors = []
        self.resize(width, height)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
        self.driver.get(target.resolve().as_uri() if isinstance(target, Path) else target)
        self.settle()
        return self

    def resize(self, width, height):
        self.driver.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False},
        )
        self.settle()

    def settle(self):
        """Waits until what the page has put off to its next frame is drawn."""
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(arguments[0])))"
        )

    def find(self, selector, containing=""):
        """The first element that matches and has this text in it."""
        found = self.run(
            "return [...document.querySelectorAll(arguments[0])]"
            ".find((element) => element.textContent.includes(arguments[1]))",
            selector,
            containing,
        )
        assert found, f"no {selector} contains {containing!r}"
        return found

    def text(self, selector="body"):
        """The visible text of the page or of one element."""
        return self.find(selector).text

    def texts(self, selector):
        """The text of every match, visible or not."""
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)",
            selector,
        )

    def reveal(self, selector, containing=""):
        """Scrolls an element to the middle, clear of sticky headers, and returns it."""
        element = self.find(selector, containing)
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        self.settle()
        return element

    def click(self, selector, containing=""):
        self.reveal(selector, containing).click()

    def actions(self):
        return self._actions(self.driver, duration=0)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def console_errors(self):
        """Exceptions, failed loads and policy violations since open()."""
        entries = self.driver.get_log("browser")
        self._errors += [entry["message"] for entry in entries if entry["level"] == "SEVERE"]
        return list(self._errors)

    def screenshot(self, path, *, whole_page=True):
        options = {}
        if whole_page:
            self.run("scrollTo(0, 0)")
            size = self.driver.execute_cdp_cmd("Page.getLayoutMetrics", {})["cssContentSize"]
            options = {"captureBeyondViewport": True, "clip": {**size, "scale": 1}}
        image = self.driver.execute_cdp_cmd("Page.captureScreenshot", options)["data"]
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(base64.b64decode(image))
