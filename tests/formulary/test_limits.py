import numpy as np
import pytest
from cohort_patients import row
from pharmacy import C, T, V, changed, in_unit

from febris import InputError
from febris.sepsis.formulary.thresholds import thresholds
from febris.sepsis.situation import Situation
from febris.sepsis.situation.limits import foreseen_injuries, hazards, missing_results
from febris.site import SHIPPED

NORMAL = {"creatinine": 0.9, "bilirubin_total": 0.8, "alt": 30}


def labs(time=24, **results):
    return [row(code, time, value) for code, value in (NORMAL | results).items() if value]


def observed_breaches(situation, drug, effect="limit"):
    found = (one for one in hazards(situation) if one.effect == effect and drug in one.drugs)
    return [one.reason(drug) for one in found]


def held(situation):
    """Under the paper's method, whose limits are strict."""
    return Situation(situation.snapshot, situation.formulary.offering([V, T, C]))


def rules(situation, drug):
    return {reason.rule for reason in observed_breaches(situation, drug)}


def limited(situation):
    return {drug for drug in (V, T, C) if rules(situation, drug)}


def gaps(situation, drugs=(V, T, C)):
    return missing_results(situation, drugs)


@pytest.mark.parametrize(
    ("sex", "results", "drugs"),
    [
        ("male", {"creatinine": 2.0}, set()),
        ("male", {"creatinine": 2.01}, {V}),
        ("male", {"creatinine": ">2"}, {V}),
        ("male", {"creatinine": "<2"}, set()),
        ("male", {"bilirubin_total": 2.4}, set()),
        ("male", {"bilirubin_total": 2.4000000953674316}, set()),  # in single precision
        ("male", {"bilirubin_total": 2.41}, {C}),
        ("female", {"bilirubin_total": 2.2}, set()),
        ("female", {"bilirubin_total": 2.3}, {C}),
        ("unknown", {"bilirubin_total": 2.2}, set()),
        ("unknown", {"bilirubin_total": 2.3}, {C}),
        ("male", {"alt": 280}, set()),
        ("male", {"alt": 281}, {C}),
        ("male", {"alt": ">280"}, {C}),
        ("male", {"alt": "<5"}, set()),
        ("male", {"creatinine": 3, "alt": 900}, {V, C}),
    ],
)
def test_the_papers_limits_are_exact(sex, results, drugs):
    situation = held(in_unit(row("sex", text=sex), *labs(**results)))
    assert limited(situation) == drugs
    assert not gaps(situation)


@pytest.mark.parametrize("bound", [">200", ">=280", "<300"])
def test_a_bound_that_leaves_the_limit_open_is_missing_data(bound):
    situation = in_unit(*labs(alt=bound))
    assert not limited(situation)
    assert f"ALT ({bound} U/L) is only a bound" in gaps(situation)


@pytest.mark.parametrize(
    ("before", "after", "hours", "rule"),
    [
        (0.9, 1.2, 48, {"kdigo_rise"}),
        (1.1, 1.4, 24, {"kdigo_rise"}),
        (0.9, 1.1, 24, set()),
        (0.9, 1.2, 49, set()),
        (0.8, 1.2, 168, {"kdigo_ratio"}),
        (0.8, 1.2, 169, set()),
        (1.5, 0.9, 24, set()),
    ],
)
def test_kdigo_limits_the_nephrotoxic_drugs(before, after, hours, rule):
    situation = in_unit(row("creatinine", 0, before), row("creatinine", hours, after), at=hours)
    assert rules(situation, V) == rules(situation, "gentamicin") == rule
    assert not rules(situation, "linezolid")


def test_low_urine_output_and_dialysis_limit_vancomycin_only_in_the_papers_method():
    def hourly(volume):
        return in_unit(
            row("weight", None, 80), *(row("urine_output", t, volume) for t in range(25))
        )

    dialysed = in_unit(row("dialysis", 2, end=6))
    assert rules(held(hourly(39)), V) == {"kdigo_urine"}
    assert rules(held(hourly(40)), V) == set()
    assert rules(held(dialysed), V) == {"dialysis"}
    assert not rules(hourly(10), V) | rules(dialysed, V)
    assert observed_breaches(hourly(10), V, "watch")


@pytest.mark.parametrize(
    ("values", "is_limited"),
    [
        ([0.9, 0.9, 1.5, 2.4], True),
        ([0.9, 2.0, 2.9, 2.8], True),  # a plateau
        ([2.6, 2.5, 2.6, 2.6], False),
        ([1.0, 2.8, 2.4, 2.0], False),
        ([0.9, 0.9, 2.8, 0.9], False),
        ([2.5, 2.6, 0.9, 2.6], False),
        ([0.3, 0.4, 0.5, 0.7], False),
    ],
)
def test_only_a_creatinine_that_is_rising_limits_vancomycin(values, is_limited):
    daily = [row("creatinine", 24 * day, value) for day, value in enumerate(values)]
    assert bool(rules(in_unit(row(V, 0), *daily, at=72), V)) == is_limited


def test_a_rise_faster_than_kidneys_can_give_or_before_the_drug_is_no_harm_from_it():
    assert not rules(in_unit(row(V, 0), *labs(22), row("creatinine", 24, 3.0)), V)
    risen = *labs(0), row("creatinine", 20, 2.4)
    assert rules(in_unit(row(V, 0), *risen), V)
    assert not rules(in_unit(row(V, 22), *risen), V)


@pytest.mark.parametrize(("first", "is_limited"), [(1.0, True), (3.1, False), (6.0, False)])
def test_a_running_drug_stays_unless_its_result_has_worsened_on_it(first, is_limited):
    results = *labs(0, bilirubin_total=first), *labs(bilirubin_total=3.0)
    assert bool(rules(in_unit(row(C, 1), *results), C)) == is_limited
    assert rules(in_unit(*results), C)


def test_end_stage_kidneys_are_not_injured_but_a_graft_is():
    failed = [row("N18.6", -900), *labs(0, creatinine=5), *labs(creatinine=7)]
    dialysis = row("dialysis", 2, end=6)
    assert not rules(in_unit(*failed, dialysis), V)
    assert not gaps(in_unit(row("Z99.2", 0)), [V])
    assert "creatinine_high" in rules(in_unit(*failed, row("Z94.0", -100)), V)
    assert not rules(in_unit(*failed, row("Z94.0", -100), dialysis), V)
    assert rules(held(in_unit(row("N18.6", -900, end=-100), *labs(creatinine=7))), V)


def test_a_limit_carries_its_rule_source_and_value():
    situation = in_unit(row("sex", text="female"), *labs(20, bilirubin_total=3.1))
    [reason] = observed_breaches(situation, C)
    assert (reason.rule, reason.value, reason.drug) == ("bilirubin_high", 3.1, C)
    assert (
        reason.message == "Total bilirubin was 3.1 mg/dL 4 h ago, above the limit of 2.2 for women."
    )
    assert "Wendland" in reason.source


def test_the_newest_sample_counts_even_if_an_older_one_is_reported_later():
    assert not limited(in_unit(*labs(10), row("alt", 5, 900, seen=20)))


def test_a_stale_breach_stands_but_one_from_long_before_the_stay_does_not():
    stale = in_unit(*labs(0, alt=900), at=100)
    assert limited(stale) == {C}
    assert "ALT (900 U/L) is 100 h old" in gaps(stale)
    old = in_unit(row("alt", -2000, 900), *labs(alt=None))
    assert not limited(old)
    assert "ALT (900 U/L) is 84 days old" in gaps(old)


def test_a_missing_result_matters_only_for_a_drug_that_it_limits():
    situation = in_unit(*labs(bilirubin_total=None))
    assert "no total bilirubin result" in gaps(situation, [C])
    assert not gaps(situation, [V, T, "meropenem"])


def test_an_unusable_newest_value_is_not_the_older_one():
    rows = [*labs(0), row("creatinine", 20, 90_000)]
    assert rules(in_unit(*rows), V) == {"unconfirmed_creatinine_high"}
    assert "newest creatinine cannot be used" in gaps(in_unit(*rows))
    assert not rules(in_unit(*rows, row("creatinine", 22, 0.9)), V)


@pytest.mark.parametrize(
    ("fact", "drug", "rule"),
    [
        (row("platelets", 20, 49), "linezolid", {"platelets_low"}),
        (row("platelets", 20, 50), "linezolid", set()),
        (row("potassium", 20, 6), "trimethoprim_sulfamethoxazole", {"potassium_high"}),
        (row("potassium", 20, "HEMOLYZED"), "trimethoprim_sulfamethoxazole", set()),
        (row("qtc", 20, 545), "azithromycin", {"qtc_long"}),
        (row("qtc", 20, 470), "azithromycin", set()),
        (row("creatine_kinase", 20, 6000), "daptomycin", {"creatine_kinase_high"}),
        (row("pregnancy"), "doxycycline", {"pregnancy_tetracyclines"}),
        (row("Z3A.24", -500), "levofloxacin", {"pregnancy_others"}),
        (row("Z3A.24", -9000), "levofloxacin", set()),
        (row("pregnancy"), C, set()),
        (row("G70.00", -9000), "azithromycin", {"myasthenia"}),
    ],
)
def test_the_limits_of_other_drugs(fact, drug, rule):
    assert rules(in_unit(fact), drug) == rule


def test_a_delivery_ends_a_pregnancy():
    assert not rules(in_unit(row("Z3A.39", -50), row("Z37.0", -40)), "doxycycline")


def test_a_caution_is_no_limit():
    situation = in_unit(*labs(creatinine=4))
    assert not rules(situation, "cefepime")
    assert observed_breaches(situation, "cefepime", "caution")[0].rule == "creatinine_neurotoxic"


@pytest.mark.parametrize(
    ("time", "level", "drugs", "count"),
    [(90, 42, [V], 1), (90, 20, [V], 0), (10, 42, [V], 0), (90, 42, [C], 0)],
)
def test_a_recent_high_level_is_a_side_effect(time, level, drugs, count):
    situation = in_unit(row("vancomycin_level", time, level), at=100)
    assert len(observed_breaches(situation, drugs[0], "level")) == count
    assert not rules(situation, V)


def foreseen(situation, drugs, **chances):
    return {(one.rule, one.drug) for one in foreseen_injuries(situation, drugs, chances)}


def test_a_risk_bears_only_on_the_drugs_that_can_cause_it():
    situation = in_unit(*labs())
    assert foreseen(situation, (V, T, C), kidney_injury=0.5) == {("forecast_kdigo_rise", V)}
    assert foreseen(situation, (V, T, C), liver_injury=0.4) == {("possible_liver_injury", C)}
    assert not foreseen(situation, (V, C), kidney_injury=0.29, liver_injury=np.nan)


def test_a_risk_limits_nothing_without_a_result_or_on_dialysis():
    assert not foreseen(in_unit(row("sofa", 24, 6)), (V, C), kidney_injury=1, liver_injury=1)
    assert not foreseen(in_unit(*labs(), row("dialysis", 20)), (V,), kidney_injury=1)


@pytest.mark.parametrize("sex", ["male", "female"])
@pytest.mark.parametrize(
    ("cells", "bilirubin", "drugs"),
    [
        ({"above": 1.5}, 1.6, {C}),
        ({"above": 3}, 2.9, set()),
        ({"above": float("inf")}, 30, set()),
        ({"above": 51, "unit": "µmol/L"}, 2.9, set()),
        ({"above": 51, "unit": "µmol/L"}, 3.1, {C}),
    ],
)
def test_a_sites_limit_holds_for_both_sexes(sex, cells, bilirubin, drugs):
    site = changed("thresholds", rule="bilirubin_high", **cells)
    assert (
        limited(in_unit(row("sex", text=sex), *labs(bilirubin_total=bilirubin), site=site)) == drugs
    )


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"rule": "creatinine_high", "above": 177}, "µmol/L"),
        ({"rule": "bilirubin_high", "above": 38}, "give its unit"),
        ({"rule": "bilirubin_high", "above": 2, "above_male": 41}, "above_male is 41"),
        ({"rule": "alt_high", "above": 4.7}, "no likely limit"),
        ({"rule": "alt_high", "above": 300, "unit": "kg"}, "unit is 'kg'"),
        ({"rule": "new", "drugs": C, "variable": "sodium"}, "needs a limit"),
    ],
)
def test_a_limit_in_the_wrong_unit_is_refused(cells, cause):
    with pytest.raises(InputError, match=cause):
        thresholds(changed("thresholds", **cells))


def test_a_site_adds_a_limit():
    rows = [{"rule": "sodium_high", "drugs": [T], "variable": "sodium", "above": 155}]
    situation = in_unit(row("sodium", 24, 160), site=SHIPPED.changed({"thresholds": rows}))
    assert [reason.source for reason in observed_breaches(situation, T)] == ["site setting"]
