import shutil
import subprocess

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

PAPER_CM = {"A4": (21, 29.7), "Letter": (21.59, 27.94)}


def check_accessible(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)  # An awaited answer is dimmed.
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def printed_pages(page, paper="A4"):
    """The text of each sheet of a printout."""
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    # Playwright gives Firefox inches where BiDi takes centimetres.
    unit = "in" if page.context.browser.browser_type.name == "firefox" else "cm"
    width, height = (f"{side}{unit}" for side in PAPER_CM[paper])
    pdf = page.pdf(width=width, height=height, prefer_css_page_size=True)
    text = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True)
    return [" ".join(sheet.split()) for sheet in text.stdout.decode().split("\f")[:-1]]


def kept_by_browser(page):
    """All that a browser may write to disk for this tab, as text."""
    return page.evaluate(
        """async () => JSON.stringify([location.href, document.title, history.state,
        {...sessionStorage}, {...localStorage}, document.cookie, await indexedDB.databases()])"""
    )


def answer_of(page, subject):
    """Waits until the sepsis page shows this patient's advice as current."""
    expect(page.locator("#result:not(.stale) .facts")).to_contain_text(f"{subject} ·")
    return page.locator("#result")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def look_again(page):
    """As when the page comes back into view, and so asks the server for news."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
