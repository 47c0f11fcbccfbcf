import pytest
from cohort_patients import hour, row
from pharmacy import C, T, V, changed, snapshot

from febris import InputError
from febris.events.vocabulary.drugs import antibiotics
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.situation.therapy import Therapy
from febris.site import SHIPPED

FORMULARY = Formulary.of()


def test_every_drug_that_can_be_read_has_a_row():
    assert {row["drug"] for row in SHIPPED.rows("formulary")} == set(antibiotics())
    assert FORMULARY.paper == (V, T, C)


def test_drugs_are_chosen_by_any_name_and_keep_their_order():
    held = FORMULARY.offering(["Rocephin", "moxifloxacin", "vancomycin"])
    assert (held.offered, held.paper) == ((V, C, "moxifloxacin"), (V, C))
    with pytest.raises(InputError, match="'wondermycin' is not one antimicrobial"):
        FORMULARY.offering(["wondermycin"])


def test_a_site_offers_a_drug_by_naming_it_and_can_withdraw_one():
    assert Formulary.of(changed("formulary", drug="imipenem", toxicity=1)).added == ("imipenem",)
    assert Formulary.of(changed("formulary", drug=T, offered=False)).paper == (V, C)


def test_a_sites_own_drug_without_a_row_is_judged_like_its_class():
    site = SHIPPED.changed({"antibiotics": [{"code": "arbekacin", "class": "aminoglycoside"}]})
    assert Formulary.of(site).details["arbekacin"].avoid_in_kidney_injury
    assert not Formulary.of(site).reaches("arbekacin", "cns")


@pytest.mark.parametrize(
    ("drug", "source", "route", "reach"),
    [
        ("daptomycin", "lung", None, "no"),
        ("daptomycin", "blood", None, "yes"),
        (T, "cns", None, "no"),
        ("micafungin", "cns", None, "no"),
        ("ampicillin", "cns", None, "yes"),
        ("ampicillin", "cns", "enteral", "no"),
        ("nitrofurantoin", None, "enteral", "no"),
        ("moxifloxacin", "urine", None, "no"),
        ("gentamicin", "urine", None, "yes"),
        ("gentamicin", "lung", None, "poor"),
        ("tigecycline", "blood", None, "no"),
        (V, "blood", "enteral", "no"),
        ("ciprofloxacin", "blood", "enteral", "yes"),
    ],
)
def test_where_a_drug_reaches(drug, source, route, reach):
    shortfall = FORMULARY.shortfall(drug, source, route)
    assert (shortfall.reach if shortfall else "yes") == reach
    assert FORMULARY.reaches(drug, source, route) == (reach != "no")


def test_a_site_can_rely_on_a_drug_at_a_site():
    site = changed("reach", rule="ours", drugs="cefazolin", sites="cns", reach="yes")
    assert Formulary.of(site).reaches("cefazolin", "cns")


@pytest.mark.parametrize(
    ("drugs", "rules"),
    [
        ((T, C), {"redundant_pair"}),
        ((V, C, "ampicillin"), set()),
        ((T, "ampicillin"), {"redundant_penicillins"}),
        (("ceftazidime_avibactam", "aztreonam"), set()),
        ((V, T, "gentamicin"), {"nephrotoxic_pair", "two_nephrotoxins"}),
        (("fluconazole", "levofloxacin"), {"long_qt_pair"}),
    ],
)
def test_interactions(drugs, rules):
    assert {row.rule for _, row in FORMULARY.pair_rules(drugs)} == rules


def therapy(*rows, at):
    return Therapy(snapshot(row("icu_admission", 0), *rows, at=at), FORMULARY)


def test_an_oral_step_down_continues_the_therapy():
    found = therapy(row(C, 0, end=72), row("ciprofloxacin", 84, route="PO"), at=100)
    assert [(course.drug, course.route) for course in found.running] == [
        ("ciprofloxacin", "enteral")
    ]
    assert (found.began, found.ended, found.day) == (hour(0), None, 5)


def test_a_dose_does_not_run_on_beside_the_drug_that_replaced_it():
    rows = [
        row(C, 0, end=0),
        row(V, 0, end=0),
        row("cefepime", 5, end=5),
        row("cefepime", 13, end=13),
    ]
    assert {course.drug for course in therapy(*rows, at=14).running} == {V, "cefepime"}
    assert len(therapy(*rows, row(C, 24, end=24), at=24.5).running) == 3


def test_oral_vancomycin_treats_only_the_gut():
    found = therapy(row(V, 0, route="oral"), row("gentamicin", 0, route="eye drops"), at=30)
    assert (found.running, found.day, [course.drug for course in found.gut_only]) == ([], None, [V])


def test_a_gap_starts_the_count_again_and_an_end_stops_it():
    assert therapy(row(C, 0, end=72), row(T, 150), at=160).day == 1
    finished = therapy(row(C, 0, end=170), at=300)
    assert (finished.ended, finished.day) == (hour(170), 8)
    assert therapy(row(C, -900, end=-800), at=5).day is None
