"""open_page.py PLACE SELECTOR PATTERN SECONDS: opens a new dashboard in Chromium, at #PLACE.

It times how long the page takes to draw the pattern in an element that matches the selector. It
then keeps the page open for so many seconds, and takes what the page and the dashboard have grown
by in the second half of them. Until it is drawn, the job need not exist.
"""

import json
import os
import sys
import time
from pathlib import Path

from harness import Muster, Shell
from harness.browser import Browser
from harness.dashboard import Dashboard
from usage import proportional_memory

# The frame after the one in which the text is found begins when that one has been painted.
AWAIT_DRAWN = """
    const [selector, pattern, done] = arguments;
    const found = () => [...document.querySelectorAll(selector)].some(
        (one) => new RegExp(pattern).test(one.textContent));
    const look = () => requestAnimationFrame(found() ? () => done(performance.now()) : look);
    look();
"""


def main() -> None:
    place, selector, pattern, seconds = sys.argv[1:]
    shell = Shell(Path.cwd(), dict(os.environ), [])
    try:
        dashboard = Dashboard(Muster(Path("muster"), shell))
        with Browser(shell) as browser:
            # A browser's first page also starts its processes and loads its fonts.
            browser.open(dashboard.url)
            browser.open("about:blank")
            print("ready", file=sys.stderr, flush=True)
            browser.open(f"{dashboard.url}#{place}")
            drawn = browser.driver.execute_async_script(AWAIT_DRAWN, selector, pattern) / 1000
            time.sleep(float(seconds) / 2)
            before = browser.memory(), proportional_memory(dashboard.process.pid)
            time.sleep(float(seconds) / 2)
            after = browser.memory(), proportional_memory(dashboard.process.pid)
        figures = {"time": drawn}
        for name, earlier, later in zip(("page", "dashboard"), before, after, strict=True):
            figures[f"{name}'s memory"] = later
            if float(seconds):
                figures[f"{name}'s growth in memory"] = max(later - earlier, 0)
        print(json.dumps(figures))
    finally:
        for process in shell.started:
            process.kill()


main()
