"""A real Chromium without a window. It can reach nothing but 127.0.0.1."""

import os
import re
import shutil
from typing import Any

from selenium import webdriver

from harness.process import wait_until
from harness.sandbox import SYSTEM_PATH, Shell

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


class Browser:
    """`driver` is Selenium's. Use it in a `with`, so that Chromium ends."""

    def __init__(self, shell: Shell) -> None:
        port = shell.start("chromedriver", "--port=0").wait_for(r"successfully on port (\d+)")[1]
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium", path=SYSTEM_PATH)
        # Chromium refuses to start as root with its sandbox on.
        for flag in (*_FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        options.ignore_local_proxy_environment_variables()
        self.driver: Any = webdriver.Remote(f"http://127.0.0.1:{port}", options=options)
        self.driver.command_executor._commands["cdp"] = (
            "POST",
            "/session/$sessionId/goog/cdp/execute",
        )
        self.driver.command_executor._commands["log"] = ("POST", "/session/$sessionId/se/log")
        self.set_screen(1200, 900)

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.quit()

    def devtools(self, command: str, **parameters: object) -> Any:
        return self.driver.execute("cdp", {"cmd": command, "params": parameters})["value"]

    def set_screen(self, width: int, height: int, scheme: str = "light") -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.devtools("Emulation.setDeviceMetricsOverride", **size)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.devtools("Emulation.setEmulatedMedia", features=[feature])

    def open(self, url: str) -> None:
        self.driver.get(url)

    def evaluate(self, expression: str, *args: object) -> Any:
        return self.driver.execute_script(f"return {expression}", *args)

    def texts(self, selector: str) -> list[str]:
        """The text in each element that matches."""
        found = "[...document.querySelectorAll(arguments[0])].map(one => one.textContent)"
        return list(self.evaluate(found, selector))

    def wait_text(self, selector: str, pattern: str) -> re.Match[str]:
        """Waits until the text in an element that matches the selector has the pattern."""

        def probe() -> re.Match[str] | None:
            return next(filter(None, (re.search(pattern, t) for t in self.texts(selector))), None)

        try:
            return wait_until(probe, f"{pattern!r} in {selector}")
        except AssertionError as error:
            shown = self.evaluate("document.body.innerText")
            raise AssertionError(f"{error}; the page shows:\n{shown[:4000]}") from None

    def click(self, label: str, selector: str = "a, button, summary") -> None:
        """Waits for an element whose text starts with `label`, and clicks it."""
        find = """[...document.querySelectorAll(arguments[0])].find(
            one => one.textContent.startsWith(arguments[1]))"""
        wait_until(lambda: self.evaluate(find, selector, label), f"{label!r} to click").click()

    def type(self, keys: str) -> None:
        """Sends the keys to whatever has the focus."""
        webdriver.ActionChains(self.driver).send_keys(keys).perform()

    def console_errors(self) -> list[str]:
        """The errors since the last call, such as exceptions and breaches of the page's policy."""
        entries = self.driver.execute("log", {"type": "browser"})["value"]
        errors = [entry for entry in entries if entry["level"] == "SEVERE"]
        return [entry["message"] for entry in errors if entry["source"] != "network"]

    def memory(self) -> int:
        """The bytes that the page's scripts and elements hold, after a collection of garbage."""
        self.devtools("HeapProfiler.collectGarbage")
        usage = self.devtools("Runtime.getHeapUsage")
        return int(usage["usedSize"] + usage.get("embedderHeapUsedSize", 0))
