"""The ward list and the antibiogram in a browser."""

import re

import pytest
from browsing import answer_of, check_accessible, kept_by_browser, look_again, printed_pages
from playwright.sync_api import expect
from ward_files import HEADER, NOW, resistant, treated

from febris.errors import InputError
from febris.web import Tools, create_app

UNIT = HEADER + "".join(treated(f"Bed-{n:02}") for n in range(24)) + resistant("Bed-17")
UNIT += f"Well,{NOW},creatinine,0.9,,\n"


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "unit.csv").write_text(UNIT)
    return path


def test_a_round_starts_with_the_urgent_and_keeps_its_place(page, listening, source):
    with listening(create_app(Tools(ward_source=source))) as address:
        page.set_viewport_size({"width": 768, "height": 700})
        page.goto(address)
        beds = page.locator(".beds tbody tr")
        expect(beds).to_have_count(25)
        expect(beds.first).to_contain_text(
            re.compile("Bed-17.*Ceftriaxone.*1.*MRSA.*not cov", re.S)
        )
        expect(beds.last).to_contain_text(re.compile("Well.*No sign of infection", re.S))
        check_accessible(page)

        listed = beds.filter(has_text="Bed-20").locator(".action").inner_text()
        page.get_by_role("link", name="Bed-20").click()
        expect(answer_of(page, "Bed-20").locator(".headline")).to_have_text(listed)
        page.get_by_role("link", name="Next").click()
        answer_of(page, "Bed-21")
        source.write_text(UNIT + resistant("Bed-21") + resistant("Bed-23"))
        look_again(page)
        expect(page.locator("#outdated")).to_contain_text("records of this patient have changed")
        page.reload()
        expect(answer_of(page, "Bed-21")).to_contain_text("Pathogen not covered")
        expect(page.locator("#outdated")).to_be_hidden()
        assert "Bed-2" not in kept_by_browser(page)
        page.evaluate("history.back()")
        answer_of(page, "Bed-20")
        page.evaluate("history.back()")
        expect(page.locator("section.urgent tbody tr")).to_have_count(3)
        expect(page.get_by_role("link", name="Bed-20")).to_be_in_viewport()
        page.reload()
        expect(page.get_by_role("link", name="Bed-20")).to_be_in_viewport()

        page.get_by_role("link", name="Well").click()
        expect(page.locator("#remark")).to_contain_text("No infection is on record")
        source.write_text(UNIT + f"Well,{NOW},icu_discharge,,,\n")
        page.reload()
        expect(page.locator("#problem")).to_contain_text("no longer on the ward list")
        expect(page.locator("#result")).to_be_empty()


def test_an_open_list_follows_its_source_and_says_when_it_cannot(page, listening, source):
    source.write_text(HEADER + treated("Ada"))
    with listening(create_app(Tools(ward_source=source))) as address:
        page.goto(f"{address}/ward")
        expect(page.get_by_role("heading", level=1)).to_contain_text("1 patient at")
        source.write_text("half a fi")
        look_again(page)
        expect(page.get_by_role("alert")).to_contain_text("Not up to date: the source has changed")
        expect(page.get_by_role("link", name="Ada")).to_be_visible()
        source.write_text(HEADER + treated("Ada") + treated("Bo"))
        look_again(page)
        expect(page.get_by_role("link", name="Bo")).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)
    look_again(page)
    expect(page.get_by_role("alert")).to_contain_text("the server does not answer")


def test_with_no_source_the_antibiogram_is_published_and_every_sheet_of_the_ward_simulated(page):
    page.goto("/antibiogram")
    expect(page.get_by_text("These are published rates")).to_be_visible()
    check_accessible(page)
    page.get_by_role("link", name="Ward").click()
    expect(page.get_by_role("note")).to_contain_text("SIMULATED")
    sheets = printed_pages(page)
    assert len(sheets) > 1
    assert all("Ward list at" in sheet and "SIMULATED" in sheet for sheet in sheets)


def test_a_source_that_cannot_be_read_stops_the_start(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        Tools(ward_source=tmp_path / "missing.csv").warm_up()
