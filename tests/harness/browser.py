"""A real Chromium without a window. It can reach nothing but 127.0.0.1."""

import os
import re
import shutil
from collections.abc import Callable
from typing import Any, TypeVar

from selenium import webdriver

from harness.dashboard import held_port
from harness.process import TIMEOUT, wait_until
from harness.sandbox import SYSTEM_PATH, Shell

T = TypeVar("T")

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
# The page changes by itself, so an element that one command has found may have moved or gone by the
# next. This finds it and clicks it in one step.
_CLICK = """((selector, label) => {
    const all = [...document.querySelectorAll(selector)];
    const found = all.find(one => one.textContent.startsWith(label));
    if (!found) return false;
    found.scrollIntoView({ block: "nearest" });
    const { x, y, width, height } = found.getClientRects()[0] ?? {};
    const on_top = width && document.elementFromPoint(x + width / 2, y + height / 2);
    if (!on_top || !found.contains(on_top)) return false;
    found.focus();
    found.click();
    return true;
})(...arguments)"""


class Browser:
    """`driver` is Selenium's. Use it in a `with`, so that Chromium ends."""

    def __init__(self, shell: Shell) -> None:
        # With --port=0, chromedriver picks a port for IPv6, and gives up if IPv4's is taken.
        with held_port() as port:
            shell.start("chromedriver", f"--port={port}").wait_for("started successfully")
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
        self.driver.set_script_timeout(TIMEOUT)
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
        applied = f"innerWidth == {width} && matchMedia('(prefers-color-scheme: {scheme})').matches"
        self.wait_true(applied, "the new screen")

    def open(self, url: str) -> None:
        self.driver.get(url)

    def evaluate(self, expression: str, *args: object) -> Any:
        return self.driver.execute_script(f"return {expression}", *args)

    def wait_true(self, expression: str, what: str, *args: object) -> None:
        """Waits until the expression is true. A failure says what the page shows."""
        self._wait(lambda: self.evaluate(expression, *args), what)

    def _wait(self, probe: Callable[[], T | None], what: str) -> T:
        try:
            return wait_until(probe, what)
        except AssertionError as error:
            shown = self.evaluate("document.body.innerText")
            if len(shown) > 4000:
                shown = f"{shown[:2000]}\n[...]\n{shown[-2000:]}"
            raise AssertionError(f"{error}; the page shows:\n{shown}") from None

    def texts(self, selector: str) -> list[str]:
        """The text in each element that matches."""
        found = "[...document.querySelectorAll(arguments[0])].map(one => one.textContent)"
        return list(self.evaluate(found, selector))

    def wait_text(self, selector: str, pattern: str) -> re.Match[str]:
        """Waits until the text in an element that matches the selector has the pattern."""

        def probe() -> re.Match[str] | None:
            return next(filter(None, (re.search(pattern, t) for t in self.texts(selector))), None)

        return self._wait(probe, f"{pattern!r} in {selector}")

    def click(self, label: str, selector: str = "a, button, summary") -> None:
        """Waits for an uncovered element whose text starts with `label`, and clicks it."""
        self.wait_true(_CLICK, f"{label!r} to click", selector, label)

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
