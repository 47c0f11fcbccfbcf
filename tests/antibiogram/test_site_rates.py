import numpy as np
import pytest
from bedside import C, T, V, admitted, culture, flat, row
from cultured_patients import (
    DAY,
    cover_of,
    infected,
    isolate,
    learned,
    learned_from_rows,
    letter,
)

from benchmarks import cover as benchmark
from benchmarks.laboratory_exports import stanford_by_year
from febris.sepsis.antibiogram import learn_antibiogram

M, CIP, GEN, FEP = "meropenem", "ciprofloxacin", "gentamicin", "cefepime"


def for_coli(rates, *regimens):
    cover = cover_of(infected("urine"), culture("E. coli", "urine"), rates=rates)
    return [cover.chance_of(regimen) for regimen in regimens]


def coli(**results):
    return isolate("E. coli", **results)


def test_few_isolates_stay_near_the_published_rate_and_many_reach_their_own():
    [published] = for_coli(None, [C])
    few, many = (learned((n, coli(ceftriaxone="R")), (n, coli(ceftriaxone="S"))) for n in (3, 300))
    assert 0.6 < for_coli(few, [C])[0] < published
    assert for_coli(many, [C]) == pytest.approx([0.5], abs=0.015)
    widths = [np.ptp(cover_of(culture("E. coli"), rates=one).of([C])) for one in (few, many)]
    assert widths[1] < 0.5 * widths[0]


@pytest.mark.parametrize(("both", "expected"), [(300, 0.7), (0, 1)])
def test_a_pair_covers_by_how_resistances_go_together(both, expected):
    rates = learned(
        (both, coli(ciprofloxacin="R", gentamicin="R")),
        (300 - both, coli(ciprofloxacin="R", gentamicin="S")),
        (300 - both, coli(ciprofloxacin="S", gentamicin="R")),
        (400 + both, coli(ciprofloxacin="S", gentamicin="S")),
    )
    assert for_coli(rates, [CIP], [GEN], [CIP, GEN]) == pytest.approx(
        [0.7, 0.7, expected], abs=0.015
    )


def test_a_rare_pattern_keeps_its_share_beside_a_common_one_that_it_resembles():
    rates = learned(
        (2910, coli(ceftriaxone="S", gentamicin="S")), (90, coli(ceftriaxone="S", gentamicin="R"))
    )
    assert for_coli(rates, [GEN]) == pytest.approx([0.97], abs=0.002)


def test_a_drug_tested_only_for_the_resistant_is_not_judged_by_them():
    rates = learned(
        (800, coli(ceftriaxone="S")),
        (120, coli(ceftriaxone="R", meropenem="S", cefepime="R")),
        (80, coli(ceftriaxone="R", meropenem="R", cefepime="R")),
    )
    assert for_coli(rates, [M], [FEP]) == pytest.approx([0.92, 0.8], abs=0.015)
    printed = rates.rates.organisms["escherichia"].cumulative[M]
    assert (printed.tested, printed.susceptible) == (200, 120)
    assert printed.estimate == pytest.approx(0.92, abs=0.01)


def test_a_drug_reported_only_when_it_fails_does_not_fail_for_all():
    rates = learned((980, coli(ceftriaxone="S")), (20, coli(ceftriaxone="S", amikacin="R")))
    assert for_coli(rates, ["amikacin"])[0] > 0.93


def test_a_drug_left_out_at_random_keeps_its_own_rate():
    rates = learned(
        (500, coli(ceftriaxone="S")),
        (200, coli(ceftriaxone="S", gentamicin="S")),
        (300, coli(ceftriaxone="S", gentamicin="R")),
    )
    assert for_coli(rates, [GEN]) == pytest.approx([0.4], abs=0.03)


def test_the_rules_fill_in_what_is_never_tested_and_names_count_as_results():
    rates = learned(
        (150, isolate("MRSA")), (50, isolate("S. aureus", oxacillin="S")), source="skin"
    )
    cover = cover_of(infected("skin"), culture("S. aureus", "tissue"), rates=rates)
    assert cover.chances_of([[T], ["cefazolin"], [V]]) == pytest.approx([0.26, 0.26, 1], abs=0.02)


def test_increased_exposure_is_cover_where_it_is_the_wild_type():
    wild, resistant = (isolate("Pseudomonas", piperacillin_tazobactam=one) for one in "IR")
    between = (100, coli(piperacillin_tazobactam="I")), (300, coli(piperacillin_tazobactam="S"))
    rates = learned((180, wild), (20, resistant), *between)
    assert cover_of(culture("Pseudomonas"), rates=rates).chance_of([T]) == pytest.approx(
        0.9, abs=0.02
    )
    assert for_coli(rates, [T]) == pytest.approx([0.75], abs=0.02)


def test_every_pathogen_of_a_mixed_infection_must_be_covered():
    rod = coli(ceftriaxone="S")
    rates = learned((300, rod), (300, rod, isolate("Bacteroides fragilis")), source="abdomen")
    cover = cover_of(infected("abdomen"), rates=rates)
    chances = [cover.chance_of(drugs) for drugs in ([C], ["metronidazole"], [C, "metronidazole"])]
    assert chances == pytest.approx([0.5, 0, 0.98], abs=0.04)


def test_a_site_learns_that_its_screen_says_nothing():
    patients = [
        flat(
            [
                infected("lung"),
                culture("MRSA" if n % 2 else "no growth", "nasal swab"),
                culture("S. aureus", "sputum", oxacillin=letter(n % 20 >= 6)),
            ]
        )
        for n in range(400)
    ]
    carrier = infected("lung"), culture("MRSA", "nasal swab"), culture("S. aureus", "sputum")
    assert cover_of(*carrier).risk_of("mrsa") > 0.75
    local = cover_of(*carrier, rates=learned_from_rows(patients))
    assert local.risk_of("mrsa") == pytest.approx(0.3, abs=0.04)


def test_what_grew_outside_the_icu_does_not_set_its_rates():
    patients = [
        flat(
            [
                admitted(),
                row(0, "infection_source") | {"text_value": "urine"},
                culture("E. coli", "urine", ceftriaxone=letter(n % 10)),
                culture("E. coli", "urine", -800 * DAY, ceftriaxone="R"),
            ]
        )
        for n in range(200)
    ]
    assert for_coli(learned_from_rows(patients), [C]) == pytest.approx([0.88], abs=0.05)


def test_an_unknown_source_is_a_blend_of_what_such_infections_turned_out_to_be():
    grown = [culture("E. coli", "urine", ceftriaxone="S"), culture("MRSA", "sputum")]
    rates = learned_from_rows(flat([admitted(), grown[n % 2]]) for n in range(300))
    sent = [[], culture("pending", "urine"), culture("pending", "sputum")]
    chances = [cover_of(culture("pending"), one, rates=rates).chance_of([V]) for one in sent]
    assert chances == pytest.approx([0.5, 0.05, 0.95], abs=0.06)


@pytest.mark.parametrize("hospital", ["simulated", "other"])
def test_most_of_the_possible_gain_is_won_and_calibrated(hospital, tmp_path):
    getattr(benchmark, hospital)(tmp_path / "records.parquet", 1500, seed=7)
    exam = getattr(benchmark, f"{hospital}_exam")(tmp_path / "exam.parquet", 250)
    rates = learn_antibiogram(tmp_path / "records.parquet")
    scores = benchmark.scores(benchmark.answers(rates, exam), exam.chance)
    assert scores["gain"] > 0.85
    assert scores["calibration"] < 0.03
    assert scores["held"] > 0.75


def test_stanfords_earlier_years_are_calibrated_on_its_later_ones(open_data, tmp_path):
    rows = list(stanford_by_year(open_data, tmp_path))
    errors = np.array([[one.chance - seen, apart - seen] for _, one, seen, apart in rows])
    assert np.abs(errors[:, 0]).mean() < 0.01
    # A pair errs no more than single drugs drift over the years, unless taken to be independent.
    assert np.abs(errors[9:, 0]).max() <= np.abs(errors[:9, 0]).max() < np.abs(errors[9:, 1]).max()
