"""What the sepsis page's lists and fields offer."""

from collections.abc import Mapping
from functools import lru_cache
from math import inf
from typing import NamedTuple

from febris.display.prose import capital, number, quoted
from febris.errors import InputError
from febris.events.schema import Kind
from febris.events.vocabulary.units import accepted_units, conversion
from febris.events.vocabulary.variables import Variable, variables
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.formulary.thresholds import Threshold, thresholds
from febris.sepsis.microbiology.organisms import organism_rows
from febris.sepsis.patient.code_lists import patient_states
from febris.sepsis.patient.infection import syndromes
from febris.site import Site

SPECIMENS = ["blood", "urine", "sputum", "tracheal aspirate", "bronchoalveolar lavage", "CSF"]
SPECIMENS += ["peritoneal fluid", "bile", "pleural fluid", "joint fluid", "abscess", "tissue"]
SPECIMENS += ["bone", "deep wound", "catheter tip", "MRSA screen", "rectal screen", "stool"]
REACTIONS = ("anaphylaxis", "angioedema", "hives", "rash", "Stevens-Johnson syndrome", "nausea")
RESULT_WORDS = {"S": "susceptible", "I": "intermediate", "SDD": "dose-dependent", "R": "resistant"}

_SHORT_REPORTS = ["Gram-negative rods", "Gram-positive cocci in clusters", "Yeast", "MRSA", "MSSA"]
_SHORT_REPORTS += ["Gram-positive cocci in chains", "VRE", "ESBL Escherichia coli"]
_RESULTS = ["sofa", "creatinine", "bilirubin_total", "alt", "platelets", "wbc", "neutrophils"]
_RESULTS += ["lactate", "map", "age", "weight"]
BODY_SITES = {
    "lung": "Lung",
    "urine": "Urinary tract",
    "abdomen": "Abdomen",
    "skin": "Skin or soft tissue",
    "line": "Line",
    "cns": "Central nervous system",
    "heart": "Heart",
    "bone": "Bone or joint",
}
# Each under a code that the conditions table reads.
_PRESENT = {
    "Septic shock": "ICD10CM:R6521",
    "Dialysis": "dialysis",
    "Neutropenia": "ICD10CM:D709",
    "Immunosuppressed": "ICD10CM:D849",
    "Bronchiectasis": "ICD10CM:J479",
    "Influenza": "ICD10CM:J111",
    "Diabetic foot ulcer": "ICD10CM:E11621",
    "Neurosurgery or shunt": "ICD10CM:Z982",
}
_CARRIED = {
    "MRSA": "ICD10CM:Z8614",
    "ESBL": "ICD10CM:Z1612",
    "VRE": "ICD10CM:Z1621",
    "Carbapenem resistance": "ICD10CM:Z1613",
}
SOURCE, CONDITION, HISTORY = "Source", "Condition", "In the last year"


class Tick(NamedTuple):
    """Something that is chosen and not typed, with the code and text of each row that says it."""

    group: str
    label: str
    rows: tuple[tuple[str, str | None], ...]
    section: str = ""


@lru_cache(maxsize=4)
def ticks_offered(site: Site) -> Mapping[str, Tick]:
    ticks = [Tick("Sex", sex, (("sex", sex),)) for sex in ("female", "male")]
    for place, section in (*BODY_SITES.items(), (None, "Other")):
        stated = (("infection_source", place),) if place else ()
        ticks += [Tick(SOURCE, section, stated, section)] if place else []
        ticks += [
            Tick(SOURCE, capital(row.label), (*stated, (row.prefixes[0], None)), section)
            for row in syndromes(site)
            if row.site == place and row.prefixes
        ]
    states = [row for row in patient_states(site).values() if row.state != "end_of_pregnancy"]
    present = _PRESENT | {row.label: row.prefixes[0] for row in states if row.prefixes}
    for group, codes in ((CONDITION, present), (HISTORY, _CARRIED)):
        ticks += [Tick(group, label, ((code, None),)) for label, code in codes.items()]
    return {f"{tick.group}: {tick.label}": tick for tick in ticks}


def results_offered(site: Site) -> list[Variable]:
    """The usual ones, and whatever a limit is about."""
    codes = dict.fromkeys([*_RESULTS, *(limit.variable for limit in thresholds(site))])
    return [variables(site)[code] for code in codes]


def units_offered(variable: Variable, site: Site) -> list[str]:
    """Those that need no other result to be converted."""
    if variable.code == "age":
        return [variable.unit]
    changes = ((unit, conversion(variable, unit, site)) for unit in accepted_units(variable, site))
    return [unit for unit, change in changes if change and not change.needs]


def treatments_offered(site: Site) -> dict[str, dict[str, str]]:
    """Labels by code, in three groups."""
    formulary = Formulary.of(site)
    drugs = sorted(formulary.labels.items(), key=lambda drug: drug[1])
    support = (one for one in variables(site).values() if one.kind is Kind.SUPPORT)
    return {
        "Formulary": {code: label for code, label in drugs if code in formulary.offered},
        "Other antimicrobials": {c: label for c, label in drugs if c not in formulary.offered},
        "Support": {one.code: one.label for one in support},
    }


def organisms_suggested(site: Site) -> list[str]:
    names = (name for row in organism_rows(site).values() for name in row.names)
    species = {capital(name.split("/")[0]) for name in names if name.count(" ") == 1}
    return [*_SHORT_REPORTS, *sorted(species)]


class LimitField(NamedTuple):
    """A limit that can be changed on the page, for the open patient alone."""

    threshold: Threshold
    bound: str
    label: str
    value: str


def limit_fields(site: Site) -> dict[str, LimitField]:
    formulary, fields = Formulary.of(site), {}
    for row in thresholds(site):
        drugs = [formulary.name([d], capital=False) for d in formulary.offered if d in row.drugs]
        sides = {"above": "over", "above_male": "in men over", "below": "under"}
        for bound, side in sides.items():
            if drugs and (value := getattr(row, bound)) not in (None, 0, inf):
                label = f"{row.label} {side} ({row.unit}), for {', '.join(drugs)}"
                fields[f"{row.rule} {bound}"] = LimitField(row, bound, label, number(value))
    return fields


def with_limits(site: Site, typed: Mapping[str, str]) -> tuple[Site, list[str]]:
    """The site with these fields changed, and each change in words."""
    fields, changed, told = limit_fields(site) if typed else {}, site, []
    for name, text in typed.items():
        if name not in fields:
            raise InputError(f"There is no limit {quoted(name)}.")
        row, bound, label, usual = fields[name]
        [now] = [one for one in thresholds(changed) if one.rule == row.rule]
        # A limit that is set for women alone would hold for men too.
        cells = {"above_male": now.above_male} if now.above_male else {}
        try:
            if not 0 < (value := float(text.replace(",", "."))) < inf:
                raise ValueError
            cells |= {bound: value}
            change = {"rule": row.rule, "source": "changed by hand", **cells}
            thresholds(changed := changed.changed({"thresholds": [change]}))
        except (ValueError, InputError):
            message = f"{quoted(text)} is no likely limit of {row.label} in {row.unit}."
            raise InputError(f"{message} The usual one is {usual}.") from None
        told.append(f"{label}: {number(value)} in place of {usual}")
    return changed, told
