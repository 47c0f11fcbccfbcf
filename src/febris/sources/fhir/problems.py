"""Diagnoses, allergies and organ support."""

import re
from collections.abc import Callable

from febris.display.prose import quoted
from febris.events.unread import FAMILY_HISTORY
from febris.events.vocabulary.diagnoses import diagnosis_code
from febris.events.vocabulary.drugs import LIKE_AN_ANTIBIOTIC, antibiotic_code, names_an_antibiotic
from febris.sources.fhir import resources as fhir
from febris.sources.fhir.links import Links, Row, doubt_row, ongoing, prefixed
from febris.sources.fhir.moments import end_of, instant, start_of
from febris.text import Status, status_of
from febris.text.problem_names import code_named

# Of a condition's codings, those of the first of these that it has are read.
_DIAGNOSIS_SYSTEMS = ("ICD10CM:", "ICD10:", "ICD9CM:", "SNOMED:")
_SUPPORT = {
    ("dialysis", None): r"dialysis|ha?emo(dia)?filtration|renal replacement|\b(crrt|cvvh)",
    ("ventilation", "non_invasive"): r"non.?invasive.*ventilation|\b(niv|bipap|cpap)\b",
    ("ventilation", "invasive"): r"(invasive|mechanical|artificial) (ventilation|respiration)",
}
_NOT_THE_SUPPORT_ITSELF = re.compile(r"catheter|fistula|access|education|planning|assess|wean")
_ALLERGY = re.compile(r"(?i)allerg|hypersensitiv|anaphyla|adverse reaction|intoleran")
_UNVERIFIED = ("refuted", "differential", "provisional", "unconfirmed")
_NOT_ASKED = re.compile(
    r"(?i)not (asked|on file|assessed|recorded)|unable to|^unknown$|no information"
)
_TELLS_OF_A_REACTION = re.compile(
    r"(?i)anaphyla|angio.?o?edema|swell|stevens|\b(sjs|ten|dress|agep)\b|hives|urticari|rash"
    r"|breath|shock|arrest|nephritis|ha?emoly|tolerat"
)


def _allergy(text: str, time: str | None) -> Row:
    return {"code": "allergy", "text_value": text, "time": time}


def condition_rows(condition: fhir.Condition, links: Links) -> list[Row]:
    if condition.verification_status.has("entered-in-error"):
        links.passed_over["conditions that were entered in error"] += 1
        return []
    time = condition.onset_date_time or condition.onset_period.start or condition.recorded_date
    if time is None and (encounter := links.find(fhir.Encounter, condition.encounter)):
        # A stay's diagnoses are coded when it ends.
        time = encounter.period.end or encounter.period.start
    abatement = condition.abatement_period
    end = condition.abatement_date_time or abatement.end or abatement.start
    if end is None and condition.clinical_status.has("resolved", "inactive", "remission"):
        end = condition.recorded_date or time
    end = end and max(end_of(end), start_of(time or end), key=instant)
    times: Row = {"time": time, "end_time": end, "available_time": condition.recorded_date}
    codes, name = _diagnoses(condition.code), links.name(condition.code)
    doubts = (coding.code for coding in condition.verification_status.coding)
    doubt = next((word for word in doubts if word in _UNVERIFIED), "")
    is_display = any(coding.display == condition.code.text for coding in condition.code.coding)
    own_words = "" if is_display else condition.code.text
    rows = [times | {"code": code, "text_value": doubt or own_words or None} for code in codes]
    if not codes:
        rows = [times | {"code": "diagnosis", "text_value": f"{name} ({doubt})" if doubt else name}]
    is_coded_allergy = any(code.startswith("ICD") for code in codes)
    if not (end or is_coded_allergy or doubt == "refuted") and _is_antibiotic_allergy(name, links):
        allergy = times | {"code": "allergy", "text_value": name}
        return [*rows, allergy] if codes else [allergy]
    return rows


def _diagnoses(concept: fhir.Concept) -> list[str]:
    codes = [prefixed(coding) for coding in concept.coding]
    of_each = ([code for code in codes if code.startswith(one)] for one in _DIAGNOSIS_SYSTEMS)
    found = next(filter(None, of_each), []) + [code for code in codes if code.startswith("HP:")]
    written = (*(coding.code for coding in concept.coding if not coding.system), concept.text)
    return found or [code for code in written if diagnosis_code(code)][:1]


def _is_antibiotic_allergy(name: str, links: Links) -> bool:
    if not _ALLERGY.search(name) or status_of(name, links.site) in (Status.ABSENT, Status.FAMILY):
        return False
    return names_an_antibiotic(name, links.site)


def family_rows(history: fhir.FamilyMemberHistory, links: Links) -> list[Row]:
    concepts = (one.code for one in history.condition)
    codes = (
        c for one in concepts for c in _diagnoses(one) or [code_named(one.text, links.site) or ""]
    )
    return [
        {"code": FAMILY_HISTORY, "time": history.date, "text_value": code}
        for code in filter(None, map(diagnosis_code, codes))
    ]


def flag_rows(flag: fhir.Flag, links: Links) -> list[Row]:
    """Infection control marks a carrier so, with no culture behind it in the record."""
    name = links.words(flag.code)
    if flag.status == "inactive":
        return []
    if _is_antibiotic_allergy(name, links):
        return [_allergy(name, flag.period.start)]
    if links.meaning("resistance", name):
        sentence = f"a flag on the chart says {quoted(name)}. Check earlier cultures."
        return [doubt_row(sentence, flag.period.start, could_reverse=True)]
    return []


def observed_allergy_rows(observation: fhir.Observation, links: Links) -> list[Row]:
    """Some systems chart an allergy as the answer to a question."""
    value = observation.value_string or links.name(observation.value_codeable_concept)
    name = links.name(observation.code)
    is_asked = re.match(r"(?i)(drug |medication |known )?allerg(y|ies)\b", name)
    if not (is_asked and _is_antibiotic_allergy(f"{value} allergy", links)):
        return []
    return [_allergy(value, observation.effective)]


def allergy_rows(allergy: fhir.AllergyIntolerance, links: Links) -> list[Row]:
    is_void = allergy.verification_status.has("refuted", "entered-in-error")
    if is_void or allergy.clinical_status.has("inactive", "resolved"):
        links.passed_over["allergies that are refuted, in error or no longer active"] += 1
        return []
    substances = [allergy.code, *(reaction.substance for reaction in allergy.reaction)]
    names = list(dict.fromkeys(filter(None, (_substance(one, links) for one in substances))))
    is_unasked = all(map(_NOT_ASKED.search, names)) and bool(names or allergy.code.coding)
    if is_unasked and not allergy.reaction:
        sentence = "allergy status is not recorded, so allergies are unknown. Ask."
        return [doubt_row(sentence, allergy.recorded_date)]
    if allergy.category and not {"medication", "biologic"} & {*allergy.category}:
        # A drug is sometimes filed as a food.
        names = [n for n in names if _is_antibiotic_allergy(f"allergy {n}", links)]
        if not names:
            links.passed_over["allergies to foods and the environment"] += 1
            return []
    signs = ", ".join(_signs(allergy, links))
    texts = (f"{name} ({signs})" if signs else name for name in names or ["an unnamed substance"])
    return [_allergy(text, allergy.recorded_date) for text in texts]


def adverse_event_rows(event: fhir.AdverseEvent, links: Links) -> list[Row]:
    """A reaction that an antibiotic is suspected of, which the formulary weighs as an allergy."""
    reaction, rows = links.words(event.event), list[Row]()
    for suspect in event.suspect_entity if event.actuality != "potential" else ():
        drug = links.find(fhir.Medication, suspect.instance)
        name = _substance(drug.code, links) if drug else suspect.instance.display
        if names_an_antibiotic(f"{name} {reaction}", links.site):
            rows.append(_allergy(f"{name} ({reaction})", event.date))
        elif not name and _TELLS_OF_A_REACTION.search(reaction):
            sentence = f"allergy may be meant by the adverse event {quoted(reaction)}. Ask."
            rows.append(doubt_row(sentence, event.date, could_reverse=True))
    if not event.suspect_entity and names_an_antibiotic(reaction, links.site):
        rows.append(_allergy(reaction, event.date))
    return rows


def _signs(allergy: fhir.AllergyIntolerance, links: Links) -> list[str]:
    signs, notes = [], [*allergy.note]
    for reaction in allergy.reaction:
        signs += [*map(links.words, reaction.manifestation), reaction.description.strip()]
        notes += reaction.note
    # Any other note may name a drug for another reason, such as the one given instead.
    signs += [note.text.strip() for note in notes if _TELLS_OF_A_REACTION.search(note.text)]
    if allergy.criticality == "high" or any(r.severity == "severe" for r in allergy.reaction):
        signs.append("severe")
    elif allergy.type == "intolerance":
        signs.append("intolerance")
    return list(dict.fromkeys(filter(None, signs)))


def _substance(concept: fhir.Concept, links: Links) -> str:
    """The names that tell which antibiotic it is, if any do: one for each drug."""
    site = links.site
    codes = (antibiotic_code(prefixed(coding), site) or "" for coding in concept.coding)
    names = [*links.names(concept), *codes]
    by_drug = {antibiotic_code(name, site): name for name in reversed(names)}
    named = [name for drug, name in reversed(by_drug.items()) if drug]
    # "Cephalosporins" says more than the one that is coded beside it.
    classes = [n for n in filter(LIKE_AN_ANTIBIOTIC.search, names) if not antibiotic_code(n, site)]
    kept = [*named, *classes[:1]] if named else links.names(concept)
    return " / ".join(kept) or links.name(concept)


def procedure_rows(procedure: fhir.Procedure, links: Links) -> list[Row]:
    name = " ".join(links.names(procedure.code)).lower()
    if procedure.status == "preparation" or _NOT_THE_SUPPORT_ITSELF.search(name):
        return []
    period = procedure.performed_period
    period = period if period.start else fhir.Period(procedure.performed_date_time)
    for (code, text), form in _SUPPORT.items():
        if re.search(form, name):
            return [{"code": code, "text_value": text, **ongoing(period, procedure.status)}]
    return []


READERS: dict[type, Callable[..., list[Row]]] = {
    fhir.Condition: condition_rows,
    fhir.FamilyMemberHistory: family_rows,
    fhir.Flag: flag_rows,
    fhir.AllergyIntolerance: allergy_rows,
    fhir.AdverseEvent: adverse_event_rows,
    fhir.Procedure: procedure_rows,
}
