"""The windows, limits and contested choices of the cohort's concepts, from `definitions.csv`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from febris.site import Site

_Span = Annotated[float, Meta(ge=0, le=100_000)]


@dataclass(frozen=True)
class Definitions:
    sepsis_definition: Literal["sepsis3", "sofa_rise", "antibiotics_only"]
    sepsis_sofa: _Span
    antibiotic_after_culture_hours: _Span
    culture_after_antibiotic_hours: _Span
    sofa_before_suspicion_hours: _Span
    sofa_after_suspicion_hours: _Span
    intubated_gcs: Literal["normal", "charted"]
    gcs_carry_hours: _Span
    fio2_carry_hours: _Span
    missing_fio2: Literal["unknown", "from_flow"]
    ventilated_by: Literal["invasive", "any"]
    kdigo_rise: Annotated[float, Meta(ge=0, le=5)]  # mg/dL, so that KDIGO's 26.5 µmol/L is refused
    kdigo_rise_hours: _Span
    kdigo_ratio: _Span
    kdigo_ratio_hours: _Span
    kdigo_urine: _Span
    kdigo_urine_hours: _Span
    kdigo_unknown_weight: _Span
    creatinine_injury_stands_hours: _Span
    urine_injury_stands_hours: _Span
    dialysis_stands_hours: _Span
    shortest_dose_hours: _Span
    longest_dose_hours: _Span
    death_after_discharge_hours: _Span
    adult_age: _Span
    stay_gap_hours: _Span
    longest_gap_hours: _Span
    therapy_gap_hours: _Span
    hospital_onset_hours: _Span
    new_infection_hours: _Span
    derive_sofa: bool


def definitions(site: Site) -> Definitions:
    return site.settings("definitions", Definitions)
