"""Headless Chromium. `python -m tests.deploy.browser FILE.png` retakes the README's screenshot."""

import sys
import time
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from tests import needs
from tests.daemon import Daemon, wait_until
from tests.deploy.tools import DEMO_CONFIG, simulated_traffic


@contextmanager
def chromium(*flags):
    program = needs.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *flags])


def screenshot(file):
    with (
        TemporaryDirectory() as folder,
        Daemon(folder, DEMO_CONFIG.read_text()) as daemon,
        simulated_traffic(daemon, speed=1),
        chromium() as browser,
    ):
        page = browser.new_page(viewport={"width": 1200, "height": 800}, device_scale_factor=1.5)
        page.goto(f"http://{daemon.http}/")
        wait_until(lambda: daemon.status().learner.gain)
        time.sleep(60)
        # At a moment that shows the stairway at work: only the last class is being rejected.
        wait_until(lambda: page.locator(".step.closed").count() == 0)
        wait_until(lambda: page.locator(".step.closed").count() == 1)
        page.screenshot(path=file, full_page=True)


if __name__ == "__main__":
    screenshot(sys.argv[1])
