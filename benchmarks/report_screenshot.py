"""Remakes the README's picture of the report, from a run's folder.

python -m benchmarks.report_screenshot DIR [--to docs/images/report.png] [--dark]
"""

import argparse
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from armor_async.report.page import write_report

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LAPTOP = {"width": 1280, "height": 800}


@contextmanager
def chromium() -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE) as browser,
    ):
        yield browser


def open_report(page: Page, folder: Path) -> None:
    page.goto((folder / "report.html").resolve().as_uri())
    page.wait_for_selector("body[data-state=drawn]")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--to", type=Path, default=Path("docs/images/report.png"))
    parser.add_argument("--dark", action="store_true")
    options = parser.parse_args()
    write_report(options.folder)
    with chromium() as browser:
        page = browser.new_page(
            viewport=LAPTOP, device_scale_factor=1.5, color_scheme="dark" if options.dark else "light"
        )
        open_report(page, options.folder)
        charts = page.locator("#cost .grid").first.bounding_box()
        clip = {"x": 0, "y": 0, "width": LAPTOP["width"], "height": charts["y"] + charts["height"] + 10}
        page.screenshot(path=options.to, full_page=True, clip=clip)


if __name__ == "__main__":
    main()
