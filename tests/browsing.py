"""A page in Chromium, handled as a user would."""

import base64
import os
import shutil
import zlib
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

MARKUP = "</script><img src=x onerror=alert(1)>"
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def unpacked(value):
    return np.frombuffer(zlib.decompress(base64.b64decode(value["packed"])), value["type"])


@contextmanager
def chromium():
    if not (path := shutil.which("chromium") or os.environ.get("CHROMIUM")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@contextmanager
def opened(browser, address, **options):
    """Fails if the page throws, opens a dialog, gains markup or asks for anything elsewhere."""
    context = browser.new_context(**{"viewport": {"width": 900, "height": 560}} | options)
    page, problems = context.new_page(), []
    for event in ("pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    allowed = (address, "file:", "data:", "blob:")
    page.on("request", lambda one: one.url.startswith(allowed) or problems.append(one))
    page.goto(address)
    yield Tab(page).settled()
    assert page.locator("img").count() == 0
    context.close()
    assert problems == []


class Tab:
    def __init__(self, page):
        self.page = page

    def __call__(self, selector, **filters):
        return self.page.locator(selector, **filters)

    def settled(self):
        self.page.wait_for_selector("body[aria-busy=false][data-moving=false]")
        self.page.evaluate("() => new Promise((done) => requestAnimationFrame(done))")
        return self

    def point(self, across, down):
        box = self("#canvas").bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def drag(self, *path):
        self.page.mouse.move(*self.point(*path[0]))
        self.page.mouse.down()
        for place in path[1:]:
            self.page.mouse.move(*self.point(*place), steps=2)
        self.page.mouse.up()
        self.settled()

    def hover(self, across, down):
        """The tooltip's lines: the domain first, and the barcode last."""
        self.settled().page.mouse.move(*self.point(across, down))
        self.page.wait_for_function("() => document.querySelector('#tip small')?.innerText.trim()")
        return self("#tip").inner_text().split("\n")

    def choose(self, name):
        self.page.locator(".row").nth(self.names().index(name)).click()

    def rename(self, old, new):
        if self(".chosen strong").all_text_contents() != [old]:
            self.choose(old)
        self(".name input").fill(new)
        self.page.keyboard.press("Enter")
        self.settled()

    def search(self, text):
        self("#search").fill(text)
        self.page.keyboard.press("Enter")
        self.settled()

    def names(self):
        return self(".row strong").all_text_contents()

    def colours(self):
        read = "(all) => all.map((one) => one.style.getPropertyValue('--colour'))"
        return dict(zip(self.names(), self(".row .swatch").evaluate_all(read), strict=True))

    def scale(self):
        return float(self.settled()("body").get_attribute("data-scale"))

    def download(self, selector, path):
        with self.page.expect_download() as event:
            self(selector).click()
        event.value.save_as(path)
        return path
