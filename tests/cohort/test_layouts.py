"""Any formulary, and what doctors see beside the numbers."""

import numpy as np
import pytest
from cohort_patients import hour, record, row, septic, write_events

from febris.sepsis.cohort import Cohort, prepare, stay_timelines, timeline_at
from febris.sepsis.cohort.infection_inputs import FACTS
from febris.sepsis.timeline import PAPER_VARIABLES, Layout

DRUGS = ("vancomycin", "ceftriaxone", "meropenem")
LAYOUT = Layout(DRUGS, facts=FACTS)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Everyone starts on ceftriaxone. Ten get meropenem as well, and two each a rarer drug."""
    rows = [cells for patient in range(50) for cells in septic(str(patient))]
    added = ["meropenem"] * 10 + ["linezolid", "linezolid", "daptomycin", "micafungin"]
    rows += [row(drug, 6, end=12, subject=str(patient)) for patient, drug in enumerate(added)]
    rows += [row("crp", 1, 180, subject="0"), row("lactate", 1, 3, subject="0")]
    return write_events(tmp_path_factory.mktemp("drugs") / "ward.csv", rows)


@pytest.fixture(scope="module")
def cohort(source):
    return Cohort.open(
        prepare(source, source.parent / "cohort", variables=["CRP"], quiet=True).path
    )


def test_common_drugs_get_columns_and_rare_ones_are_pooled_by_what_they_cover(cohort):
    layout = cohort.layout
    assert layout.drugs == ("ceftriaxone", "meropenem", "other_anti_mrsa", "other_antifungal")
    assert layout.stand_ins[2:] == ("linezolid", "micafungin")
    assert layout.column_of["daptomycin"] == layout.column_of["teicoplanin"] == 2
    timelines = {timeline.subject_id: timeline for timeline in cohort.timelines()}
    assert {len(timeline) for timeline in timelines.values()} == {31}
    assert np.flatnonzero(timelines["12"].treatment[:, 2]).tolist() == list(range(7, 13))
    for rebuilt in cohort.rebuilt_timelines(layout):
        np.testing.assert_array_equal(rebuilt.treatment, timelines[rebuilt.subject_id].treatment)


def test_inputs_are_those_that_the_source_has_and_those_asked_for(febris, cohort, source):
    assert cohort.layout.variables == (*PAPER_VARIABLES, "lactate", "crp")
    assert cohort.timelines()[0].inputs[1, -2:].tolist() == [3, 180]
    for name, cause in (("albumin", "has no value of albumin"), ("meropenem", "no measurement")):
        command = "sepsis", "prepare", source, "--out", source.parent / "no", "--variables", name
        status, _, errors = febris(*command)
        assert status == 2 and cause in errors


def test_the_papers_cohort_keeps_to_its_drugs_and_inputs(source, tmp_path):
    paper = prepare(source, tmp_path / "paper", preset="paper", quiet=True)
    assert paper.layout == Layout(("vancomycin", "piperacillin_tazobactam", "ceftriaxone"))
    assert len(paper.timelines()) == 50 - 13  # An antifungal is not another antibiotic.


def test_a_timeline_is_matched_to_another_layout_by_name(cohort):
    timeline = cohort.timelines()[0]
    other = timeline.in_layout(Layout(("vancomycin", "ceftriaxone"), ("sofa", "inr", "crp")))
    assert other.treatment[8].tolist() == [False, True]
    assert other.unmodelled == ("meropenem",)
    np.testing.assert_array_equal(other.inputs[1], [np.nan, np.nan, 180])


def facts_of(timeline, at):
    return {name for name, value in zip(FACTS, timeline.facts[at], strict=True) if value}


def test_the_source_onset_and_support_count_from_when_they_were_known():
    patient = record(
        *septic(),
        row("hospital_admission", -200),
        row("infection_source", 1, text="lung", seen=9.5),
        row("norepinephrine", 2, 0.2, end=5),
    )
    [timeline] = stay_timelines(patient, LAYOUT)
    always = {"hospital_onset", "hospital_days"}
    assert facts_of(timeline, 2) == facts_of(timeline, 9) == always
    assert facts_of(timeline, 3) == always | {"vasopressors"}
    assert facts_of(timeline, 10) == always | {"source_lung"}
    for at in (3, 9, 10, 30):
        live = timeline_at(patient, hour(at), LAYOUT)
        np.testing.assert_array_equal(live.facts[-1], timeline.facts[at])


@pytest.mark.parametrize(
    ("specimen", "days_ago", "earlier", "cover"),
    [
        ("blood", 60, [1, -1, -1], [0, 0, 0]),
        ("blood", 400, [0, 0, 0], [0, 0, 0]),
        ("blood", 1, [0, 0, 0], [1, -1, -1]),
        ("nasal screen", 1, [1, -1, -1], [0, 0, 0]),
    ],
)
def test_earlier_cultures_and_screens_are_told_from_this_infections(
    specimen, days_ago, earlier, cover
):
    culture = row("culture", -24 * days_ago, specimen=specimen, organism="MRSA")
    [timeline] = stay_timelines(record(*septic(), culture), LAYOUT)
    assert (timeline.earlier[0].tolist(), timeline.cover[0].tolist()) == (earlier, cover)


@pytest.mark.parametrize("name", ["mimic-iv-demo", "eicu-demo"])
def test_nine_in_ten_treated_stays_of_a_real_source_are_trained_on(open_data, tmp_path, name):
    cohort = prepare(open_data / "icu" / name, tmp_path / "cohort", quiet=True)
    treated = [stay for stay in cohort.stays() if stay.exclusion not in ("untreated", "child")]
    assert len(cohort.timelines()) >= 0.9 * len(treated) > 40
