"""The immunodeficiency page in a browser, through the tasks that clinicians come for."""

import json
import re

import pytest
from browsing import check_accessible, kept_by_browser, printed_pages
from playwright.sync_api import expect

from febris.immune import Network, assess, record_review
from febris.web import Tools, create_app

PHONE = {"width": 400, "height": 700}
CLINIC = "\n".join(
    [
        "subject_id,time,code,numeric_value",
        "<b>ann,2012-03-01,age,2",
        "<b>ann,2012-02-01,D70.9,",
        "<b>ann,2012-02-01,neutrophils,0.1",
        "<b>ann,2011-06-01,K75.0,",
        "<b>ann,2011-09-01,Z96.22,",
        *(f"well{n:02},2012-03-01,Z00.129," for n in range(60)),
    ]
)
INFANT = ["baby,2012-03-01,age,0.3", "baby,2012-02-25,K75.0,", "baby,2012-02-20,lymphocytes,0.3"]


@pytest.fixture
def clinic(tmp_path, listening):
    """Starts a server on the same records and review file each time that it is called."""
    (tmp_path / "events.csv").write_text(CLINIC)
    files = {"population_source": tmp_path / "events.csv", "reviews": tmp_path / "reviews.csv"}
    return lambda: listening(create_app(Tools(**files)))


def tab(page, name):
    page.get_by_role("tab", name=name).click()


def test_the_answer_follows_examples_searches_and_ticks(page):
    page.goto("/immune")
    risk, likeliest = page.locator(".risk .value"), page.locator("tr.chosen").first
    expect(risk).to_have_text("1.0%")
    for example, category in (("X-linked", "Antibody"), ("granulomatous", "Phagocyte")):
        page.get_by_role("button", name=example).click()
        expect(likeliest).to_contain_text(category)
    for text in ("SIMULATED", "Oxidative burst", "CYBB"):
        expect(page.locator("#result").get_by_text(text).first).to_be_visible()
    check_accessible(page)

    page.get_by_role("button", name="New child").click()
    expect(risk).to_have_text("1.0%")
    for words, label in [("PJP", "Pneumocystis pneumonia"), ("J47.9", "Bronchiectasis")]:
        page.get_by_label("findings by name or code").fill(words)
        expect(page.locator(".finding:visible")).to_have_text([re.compile(label)])
    page.get_by_role("checkbox", name="Bronchiectasis", exact=True).press("Space")
    odds = Network.load().findings["bronchiectasis"].likelihood_ratio() / 99
    expect(risk).to_have_text(f"{odds / (1 + odds):.0%}")


def test_a_pasted_list_and_typed_units_are_read_and_what_matters_stays_in_sight(page):
    page.set_viewport_size(PHONE)
    page.goto("/immune")
    page.get_by_label("Codes").fill("J18.9 Pneumonia, unspecified organism\nB59 ruled out\nboils")
    expect(page.get_by_role("rowheader", name="Skin abscess")).to_be_visible()
    expect(page.locator(".notice", has_text="is denied")).to_contain_text("B59 ruled out")
    page.get_by_text("Blood count results").click()
    page.get_by_label("Lymphocytes, ").fill("300 /µL")
    page.get_by_text("Immunology results").click()
    page.get_by_label("IgA, ").fill("<7")
    for age in ("3 months", "0,25"):
        page.get_by_label("Age in years").fill("9")
        expect(page.locator("#urgent")).to_be_hidden()
        page.get_by_label("Age in years").fill(age)
        expect(page.locator(".risk")).to_contain_text("3 months old. Read as: ")
    expect(page.locator(".notice", has_text="Not judged")).to_contain_text("iga <7")
    page.get_by_role("checkbox", name="Eczema", exact=True).check()
    expect(page.locator("#urgent")).to_be_in_viewport()
    page.get_by_label("IgA, ").fill("low")
    page.locator("footer").scroll_into_view_if_needed()
    expect(page.locator("#result")).to_have_class("stale")
    page.get_by_label("findings by name or code").scroll_into_view_if_needed()
    expect(page.get_by_role("alert")).to_be_in_viewport()


def test_the_graph_ticks_only_what_counts_and_no_label_overprints(page):
    page.goto("/immune")
    page.locator(".finding").evaluate_all(
        "rows => rows.forEach(row => row.querySelector('input').checked = 1)"
    )
    page.get_by_label("Codes").fill("E84.0")
    tab(page, "Network")
    expect(page.locator(".graph .present", has_text="✓ Pneumocystis")).to_be_visible()
    for label in ("Bronchiectasis", "Skin abscess"):  # explained, and within another
        expect(page.locator(".graph .uncounted", has_text=label).first).to_contain_text(
            "not counted"
        )
    overprinted = page.locator(".graph .node").evaluate_all(
        """nodes => nodes.map(node => [...node.querySelectorAll('text')].map(one => one.getBBox()))
            .filter(([label, figure]) => label.x + label.width > figure.x).length"""
    )
    assert overprinted == 0
    check_accessible(page)


def test_typing_and_then_changing_tabs_asks_once(page):
    page.clock.install()
    page.goto("/immune")
    expect(page.locator(".risk .value")).to_have_text("1.0%")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    asked = []
    page.on("request", lambda request: asked.append(request.url.rpartition("/")[2]))
    page.get_by_label("Codes").fill("B59")
    tab(page, "Network")
    expect(page.locator(".graph .present", has_text="✓ Pneumocystis")).to_be_visible()
    page.clock.run_for(1000)
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")
    assert asked.count("view") == 1


def test_the_longest_referral_prints_on_one_page(page):
    page.goto("/immune")
    page.get_by_label("Age in years").fill("0.5")
    page.get_by_label("Codes").fill("D81.1 E84.0 D80.2")
    page.locator("[data-test]").evaluate_all("""inputs => inputs.forEach(one =>
        one.value = one.placeholder ? 'abnormal' : one.dataset.test == 'temperature' ? 39 : 3)""")
    page.locator(".finding").evaluate_all(
        "rows => rows.forEach((row, n) => row.querySelectorAll('input')[+(n % 4 == 0)].checked = 1)"
    )
    tab(page, "Referral")
    expect(page.locator(".referral")).to_contain_text("Also present")
    for paper in ("A4", "Letter"):
        assert len(printed_pages(page, paper)) == 1


def test_what_is_entered_overrules_an_opened_record_and_the_referral_claims_no_more(page, clinic):
    with clinic() as address:
        page.goto(f"{address}/immune")
        tab(page, "Population")
        row = page.locator("tbody tr").first
        expect(row).to_contain_text(
            re.compile("seen 2012-03-01.*Severe or persistent neutropenia.*Genes: ", re.S)
        )
        check_accessible(page)
        listed = row.locator(".number").inner_text()
        row.get_by_role("button", name="Open").click()
        expect(page.locator(".risk .value")).to_have_text(listed)
        page.get_by_text("Blood count results").click()
        page.get_by_label("Neutrophils, 10").fill("3")
        page.get_by_label("findings by name or code").fill("K75.0")
        page.get_by_label("Rule out: Abscess of the liver").check()
        overruled = page.get_by_text("Overruled by a later result")
        for finding in ("Abscess of the liver", "Neutropenia"):
            expect(overruled).to_contain_text(finding)
        tab(page, "Referral")
        referral = page.locator(".referral")
        expect(referral).to_contain_text("<b>ann, 2 years old when last seen on 2012-03-01")
        expect(referral).to_contain_text("ear infection (number not given)")
        expect(referral).not_to_contain_text("Four or more")


def mark(page, subject, decision, note=""):
    page.get_by_role("button", name=f"Review {subject}").click()
    page.get_by_role("radio", name=decision).check()
    page.get_by_label("Note").fill(note)
    page.get_by_label("Reviewer").fill("A. <i>Reviewer")
    page.get_by_role("button", name="Save the review").click()


def total(page, name):
    return page.locator(".totals div", has_text=name).locator("dd")


def add_rows(tmp_path, *rows):
    (tmp_path / "events.csv").write_text("\n".join([CLINIC, *rows]))


def come_back(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_a_mark_outlasts_the_server_with_its_note_reviewer_and_time(page, clinic):
    with clinic() as address:
        page.goto(f"{address}/immune")
        tab(page, "Population")
        mark(page, "<b>ann", "Referred", "Clinic on <u>Monday")
        expect(total(page, "To review")).to_have_text("0")
        page.goto("about:blank")
    with clinic() as address:
        page.goto(f"{address}/immune")
        tab(page, "Population")
        page.get_by_role("combobox", name="Show").select_option("settled")
        words = r"Referred on \d+ \w+ \d{4} at \d\d:\d\d by A. <i>Reviewer: Clinic on <u>Monday"
        expect(page.locator(".mark")).to_have_text(re.compile(words))
        mark(page, "<b>ann", "Open")
        expect(total(page, "To review")).to_have_text("1")


def test_no_key_dismisses_an_infant_and_undo_puts_her_back_on_top(page, clinic, tmp_path):
    add_rows(tmp_path, *INFANT)
    with clinic() as address:
        page.goto(f"{address}/immune")
        tab(page, "Population")
        first = page.locator("tbody tr").first
        for key in ("ArrowDown", "Enter", "ArrowDown", "ArrowDown", "Enter"):
            page.get_by_role("button", name="Review baby").focus()
            page.keyboard.press(key)
        expect(page.get_by_role("dialog")).to_contain_text("Urgent: Possible SCID")
        check_accessible(page)
        page.keyboard.press("Escape")
        mark(page, "baby", "Dismissed")
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Say in the note")
        assert not (tmp_path / "reviews.csv").exists()
        page.get_by_label("Note").fill("Another child's sample")
        page.get_by_role("button", name="Save the review").click()
        expect(total(page, "Urgent")).to_have_text("0")
        expect(first).not_to_contain_text("baby")
        page.get_by_role("button", name="Undo").click()
        expect(first).to_contain_text(re.compile("baby.*Urgent", re.S))


def test_a_mark_covers_only_what_the_page_showed(page, clinic, tmp_path):
    add_rows(tmp_path, *INFANT[:2])
    with clinic() as address:
        page.goto(f"{address}/immune")
        tab(page, "Population")
        expect(page.locator("#screened")).to_contain_text("records that end on 1 Mar 2012")
        add_rows(tmp_path, *INFANT)
        mark(page, "baby", "Dismissed")
        first = page.locator("tbody tr").first
        expect(first).to_contain_text("Not covered by the review: Possible SCID")
        expect(total(page, "Urgent")).to_have_text("1")


def test_the_list_follows_its_files_and_loses_nobody(page, clinic, tmp_path):
    add_rows(tmp_path, *INFANT)
    with clinic() as address:
        page.goto(f"{address}/immune")
        tab(page, "Population")
        expect(total(page, "To review")).to_have_text("2")
        record_review(tmp_path / "reviews.csv", "<b>ann", "dismissed")
        come_back(page)
        expect(total(page, "To review")).to_have_text("1")
        (tmp_path / "reviews.csv").write_text("not,a,review\n")
        (tmp_path / "events.csv").write_text("subject_id,ti")
        come_back(page)
        for effect in ("this list is not up to date", "no mark is applied"):
            expect(page.locator(".notice.critical", has_text=effect)).to_be_visible()
        expect(total(page, "To review")).to_have_text("2")
        for patients in (62, 63):
            add_rows(tmp_path, *(f"new{n},2012-03-01,Z00.129," for n in range(61, patients)))
            come_back(page)
            expect(total(page, "Screened")).to_have_text(str(patients))
            expect(page.locator("tbody tr", has_text="baby")).to_contain_text("Not in records")


def test_a_genes_reasons_tell_the_reported_from_the_inferred_and_it_exports(page):
    page.goto("/immune")
    page.get_by_label("Codes").fill("K75.0 L04.0 J47.9")
    genes = assess(codes=["K75.0", "L04.0", "J47.9"]).genes[:8]
    gene, clue = next((g, c) for g in genes for c in g.supporting if not c.is_reported)
    row = page.locator("#genes tr", has=page.get_by_text(gene.gene, exact=True))
    expect(row.locator("div", has_text=clue.label)).to_contain_text("Inferred from")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download as a phenopacket").click()
    packet = json.loads(download.value.path().read_text())
    assert {"id": "HP:0002110", "label": "Bronchiectasis"} in [
        feature["type"] for feature in packet["phenotypicFeatures"]
    ]


def test_a_result_settles_a_criterion_and_its_test_is_not_asked_for_again(page):
    page.goto("/immune")
    page.get_by_label("Age in years").fill("4")
    page.get_by_label("Codes").fill("K75.0 L04.0")
    summary = page.locator("#criteria summary", has_text="Chronic granulomatous")
    expect(summary).to_contain_text(re.compile("Not yet tested.*Next: Oxidative burst", re.S))
    page.get_by_text("Immunology results").click()
    page.get_by_label("Oxidative burst (DHR), ").fill("normal")
    expect(summary).to_contain_text("Not met")
    expect(page.locator("#done")).to_contain_text("Oxidative burst (DHR): normal")
    expect(page.locator(".tests", has_text="Oxidative burst")).to_have_count(0)
    check_accessible(page)
    tab(page, "Referral")
    for words in ("Tests done. Oxidative burst (DHR): normal", "granulomatous disease: not met"):
        expect(page.locator(".referral")).to_contain_text(words)


def test_what_is_denied_or_a_relatives_leaves_an_infants_alert_standing(page):
    page.goto("/immune")
    page.get_by_label("Age in years").fill("3 months")
    lines = [
        "B59",
        "Denies sepsis, meningitis",
        "HIV negative (B20)",
        "Family History:",
        "Leukemia",
    ]
    page.get_by_label("Codes").fill("\n".join(lines))
    expect(page.locator(".notice", has_text="Leukemia")).to_be_visible()
    expect(page.locator("#urgent")).to_contain_text("SCID")
    expect(page.get_by_role("rowheader", name=re.compile("^(Sepsis|Bacterial)"))).to_have_count(0)


def test_a_count_with_a_point_for_thousands_raises_no_alert(page):
    page.goto("/immune")
    page.get_by_label("Age in years").fill("3 months")
    page.get_by_text("Blood count results").click()
    page.get_by_label("Lymphocytes, ").fill("4.500 /µL")
    expect(page.locator(".risk")).to_contain_text("Lymphocytes 4.5 ")
    expect(page.locator("#urgent")).to_be_hidden()


def test_back_forward_and_reload_keep_the_child_and_the_place(page, clinic):
    with clinic() as address:
        page.goto(f"{address}/immune")
        tab(page, "Population")
        page.get_by_role("button", name="Next").click()
        page.get_by_role("button", name="Open well45").click()
        expect(page.locator(".risk")).to_contain_text("well45")
        page.get_by_label("Codes").fill("J47.9")
        finding = page.get_by_role("rowheader", name="Bronchiectasis J47.9")
        expect(finding).to_be_visible()
        page.reload()
        expect(finding).to_be_visible()
        page.go_back()
        expect(page.locator(".paging")).to_contain_text("26 to 50 of 61")
        expect(page.get_by_role("button", name="Open well45")).to_be_in_viewport()
        page.go_forward()
        expect(page.locator(".risk")).to_contain_text("well45")
        expect(finding).to_be_visible()
        assert page.url == f"{address}/immune"
        assert page.evaluate("sessionStorage.length") > 0
        assert not re.search("well45|J47[.]9", kept_by_browser(page))
