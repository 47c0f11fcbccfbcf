from itertools import combinations

import pytest
from bedside import C, T, V, culture, row
from cultured_patients import DAY, cover_of, infected
from hypothesis import given
from hypothesis import strategies as st

from febris.errors import InputError
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.antibiogram.published import published_rates
from febris.site import SHIPPED

M, CIP = "meropenem", "ciprofloxacin"
URINE, LUNG = infected("urine", 5), infected("lung", 5)
NO_MRSA = row(0, "culture", "negative", specimen="MRSA screen")
FACTS = [
    URINE,
    infected("abdomen", 400),
    NO_MRSA,
    culture("MRSA", "nasal swab", -30 * DAY),
    culture("ESBL Klebsiella", "urine", -20 * DAY, ciprofloxacin="R"),
    culture("Gram-negative rods"),
    culture("Enterococcus", "peritoneal fluid"),
    culture("Pasteurella multocida", "tissue"),
    culture("Pseudomonas aeruginosa", "sputum", meropenem="R", piperacillin_tazobactam="I"),
    row(-20 * DAY, CIP, until=-15 * DAY),
]


def earlier_esbl(days):
    return culture("E. coli", "urine", -days * DAY, ceftriaxone="R", meropenem="S")


@given(st.sets(st.integers(0, len(FACTS) - 1)))
def test_a_further_drug_never_lowers_cover_and_the_interval_holds_the_chance(chosen):
    cover = cover_of(*(FACTS[index] for index in chosen))
    assert cover.of([]).chance == pytest.approx(0, abs=1e-9)
    for one, other in combinations((V, T, C, CIP, "metronidazole"), 2):
        chance, low, high = cover.of([one, other])
        assert 0 <= low <= chance <= high <= 1
        assert chance >= max(cover.chances_of([[one], [other]])) - 1e-9
        assert chance == pytest.approx(cover.chance_of([other, one]))


@given(st.sets(st.integers(0, len(FACTS) - 1)))
def test_regimens_asked_for_together_get_the_answers_that_each_gets_alone(chosen):
    regimens = [[], [V], [C, "metronidazole"], [V, T, CIP], ["aztreonam", "ceftazidime_avibactam"]]
    facts, published = [FACTS[index] for index in chosen], published_rates(SHIPPED)
    together, alone = (cover_of(*facts, rates=Antibiogram(*published)) for _ in range(2))
    assert together.intervals_of(regimens) == list(map(alone.of, regimens))
    assert together.chances_of(regimens) == list(map(alone.chance_of, regimens))


def test_a_source_with_one_organism_has_its_closed_form():
    rows = [
        {"syndrome": name, "pathogens": "staphylococcus_aureus=1", "polymicrobial": 0}
        for name in ("bone_community", "bone_hospital")
    ]
    mrsa = {"rate": "staphylococcus_aureus_oxacillin", "share": 0.2}
    site = SHIPPED.changed({"pathogen_shares": rows, "resistance_rates": [mrsa]})
    bone = infected("bone")
    assert cover_of(bone, site=site).risk_of("mrsa") == pytest.approx(0.2, abs=0.01)
    odds = 0.25 * 7.3
    screened = cover_of(bone, culture("MRSA", "nasal swab"), site=site)
    assert screened.risk_of("mrsa") == pytest.approx(odds / (1 + odds), abs=0.015)


def test_hospital_onset_and_a_long_stay_lower_cover():
    chances = [cover_of(infected("lung", hours)).chance_of([C]) for hours in (5, 80, 900)]
    assert chances == sorted(chances, reverse=True)


def test_an_earlier_resistant_isolate_counts_for_less_as_time_passes():
    chances = [cover_of(URINE, earlier_esbl(days)).chance_of([C]) for days in (10, 100, 300, 900)]
    assert chances == sorted(chances)
    assert chances[0] < 0.3
    assert chances[-1] == cover_of(URINE).chance_of([C])
    assert cover_of(URINE, earlier_esbl(10)).chance_of([M]) > 0.9


def test_overlapping_published_odds_are_not_multiplied():
    def odds(*facts):
        risk = cover_of(LUNG, *facts).risk_of("mrsa")
        return risk / (1 - risk)

    screen, course = culture("MRSA", "nasal swab"), row(-9 * DAY, "cefazolin", until=-3 * DAY)
    assert odds(screen) < odds(screen, course) < 0.8 * odds(screen) * odds(course) / odds()


def test_mrsa_in_the_last_year_raises_its_odds_about_as_published():
    def odds(*facts):
        risk = cover_of(LUNG, *facts).risk_of("mrsa")
        return risk / (1 - risk)

    # 6.05 in Jung et al., BMC Infect Dis 2013;13:370.
    assert 3 < odds(culture("MRSA", "sputum", -180 * DAY)) / odds() < 12


def test_a_negative_screen_lowers_the_risk_unless_a_positive_one_follows():
    positive, before = culture("MRSA", "nasal swab"), NO_MRSA | {"time": row(-50, "")["time"]}
    assert cover_of(LUNG, NO_MRSA).risk_of("mrsa") < 0.5 * cover_of(LUNG).risk_of("mrsa")
    assert cover_of(LUNG, before, positive).of([C]) == cover_of(LUNG, positive).of([C])


def test_this_infections_own_treatment_is_no_risk_factor():
    assert cover_of(URINE, row(0, CIP), at=100).of([CIP]) == cover_of(URINE, at=100).of([CIP])
    earlier = row(-20 * DAY, CIP, until=-15 * DAY, route="oral")
    assert cover_of(URINE, earlier).chance_of([CIP]) < cover_of(URINE).chance_of([CIP]) - 0.05


def test_each_report_sharpens_it_once_it_is_available():
    reports = [
        culture("Gram-negative rods", seen=12),
        culture("Escherichia coli", seen=30),
        culture("Escherichia coli", seen=50, ceftriaxone="S"),
    ]
    covers = [cover_of(*reports, at=hour) for hour in (1, 13, 31, 51)]
    chances = [cover.of([C]) for cover in covers]
    assert [one.chance for one in chances] == sorted(one.chance for one in chances)
    assert chances[-1].low > 0.95
    assert [cover.chance_of([V]) > 0.01 for cover in covers] == [True, False, False, False]
    openings = ["Published rates", "From a stain", "From Escherichia", "From the susceptibility"]
    assert all(map(str.startswith, (cover.explanation for cover in covers), openings))


def test_an_untested_drug_follows_the_tested_ones():
    def chance(result):
        return cover_of(culture("E. coli", ceftriaxone=result)).chance_of([CIP])

    assert chance("R") < 0.35 < 0.8 < chance("S")


def test_a_known_isolate_is_judged_as_the_advice_judges_it():
    esbl = culture("E. coli", ceftriaxone="R", piperacillin_tazobactam="S", meropenem="S")
    assert cover_of(esbl).chances_of([[T], [M]]) == pytest.approx([0, 1], abs=0.01)


def test_two_drugs_that_work_only_together_cover():
    cover = cover_of(culture("Klebsiella pneumoniae NDM", aztreonam="R", ceftazidime_avibactam="R"))
    pair = ["aztreonam", "ceftazidime_avibactam"]
    assert cover.chances_of([drug] for drug in pair) == [0, 0]
    assert cover.chance_of(pair) > 0.8


def test_one_organism_in_two_samples_is_one_risk_and_two_organisms_are_two():
    blood, urine = culture("E. coli"), culture("E. coli", "urine")
    alone = cover_of(URINE, blood).chance_of([C])
    assert cover_of(URINE, blood, urine).chance_of([C]) == alone
    assert cover_of(URINE, blood, culture("Klebsiella pneumoniae")).chance_of([C]) < alone - 0.05
    assert cover_of(blood, culture("Enterococcus faecalis")).chance_of([C]) == 0


@pytest.mark.parametrize("name", ["Candida albicans", "Staphylococcus epidermidis", "no growth"])
def test_what_is_no_bacterial_pathogen_changes_nothing(name):
    assert cover_of(LUNG, culture(name)).of([C]) == cover_of(LUNG).of([C])


def test_the_line_names_what_moved_it():
    assert cover_of(URINE, earlier_esbl(10), NO_MRSA).explanation == (
        "Published rates for community-onset urinary infection; "
        "moved by E. coli (urine, ESBL) 10 days before."
    )


@pytest.mark.parametrize(
    ("table", "cells", "cause"),
    [
        ("pathogen_shares", {"syndrome": "lung_hospital", "pathogens": "yeti=3"}, "wild_types"),
        ("wild_types", {"organism": "escherichia", "susceptible": "cefazolin=90"}, "from 0 to 1"),
        ("risk_factors", {"weight": "antibiotics", "odds_ratio": 0}, "odds_ratio"),
        ("risk_factors", {"weight": "antibiotics", "favours": "multi"}, "favours"),
    ],
)
def test_a_wrong_cell_is_refused(table, cells, cause):
    with pytest.raises(InputError, match=cause):
        Antibiogram.published(SHIPPED.changed({table: [cells]}))
