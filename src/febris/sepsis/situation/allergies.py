"""A patient's allergies, from entries and from diagnosis codes, and what they mean for a drug."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from febris.display.prose import excerpt, listing
from febris.events.vocabulary.diagnoses import diagnosis_code
from febris.events.vocabulary.drugs import antibiotic_code
from febris.io.typed import Words
from febris.sepsis.formulary.allergy_text import Allergy, Reaction, allergens, read_allergy
from febris.sepsis.microbiology.drug_cells import DrugsOrClasses
from febris.sepsis.patient.code_lists import CodedDiagnosis, is_under
from febris.sepsis.situation import Situation
from febris.sepsis.situation.warnings import Alert, Reason, Urgency
from febris.site import Site
from febris.text import affirms

_DRUG_CODE = re.compile(r"(?i)\b(?:rxnorm|atc):\w+")
_RECORD = "the patient's record"


@dataclass(frozen=True)
class CrossReaction:
    rule: str
    allergens: DrugsOrClasses
    drugs: DrugsOrClasses
    effect: Literal["exclude", "warn"]
    reaction: Words | None = None
    note: str = ""
    source: str = ""

    def follows(self, reaction: Reaction) -> bool:
        is_described = self.reaction is None or affirms(self.reaction, reaction.words)
        return is_described and bool(reaction.drugs & self.allergens)

    def excludes(self, reaction: Reaction) -> bool:
        """An allergy to "cephalosporins" only may be to the one whose side chain a rule names."""
        is_certain = bool(reaction.named & self.allergens) or any(
            group and group <= self.allergens for group in reaction.groups
        )
        return self.effect == "exclude" and is_certain


def allergies(situation: Situation) -> list[Allergy]:
    patient = situation.snapshot
    coded = (_coded(one.code, patient.site) for one in patient.standing_diagnoses)
    entered = (_entered(text, patient.site) for text in patient.allergy_entries)
    return list(dict.fromkeys(filter(None, (*entered, *coded))))


def _entered(text: str, site: Site) -> Allergy:
    code = diagnosis_code(f"SNOMED:{text}" if text.isdigit() else text)
    return (code and _coded(code, site)) or read_allergy(_with_drug_names(text, site), site)


def _with_drug_names(text: str, site: Site) -> str:
    return _DRUG_CODE.sub(lambda code: antibiotic_code(code[0], site) or code[0], text)


@lru_cache(maxsize=4096)
def _coded(code: str, site: Site) -> Allergy | None:
    for row in allergens(site):
        if is_under(code, row.prefixes):
            written = CodedDiagnosis(code, None).written
            name = row.allergen.replace("_", " ")
            text = f"{name} ({written})" if row.classes else f"diagnosis code {written}"
            reactions = (Reaction(frozenset(), (row.classes,), ""),) if row.classes else ()
            return Allergy(text, reactions, is_unnamed=not row.classes)
    return None


def allergy_reasons(situation: Situation, *, excluding: bool) -> dict[str, list[Reason]]:
    """For each drug, the allergies that exclude it, or else those that only call for care."""
    reasons: dict[str, list[Reason]] = {}
    for allergy in allergies(situation):
        for drug, (excludes, reason) in _gravest_effects(allergy, situation.site).items():
            if excludes == excluding:
                reasons.setdefault(drug, []).append(reason)
    return reasons


@lru_cache(maxsize=1024)
def _gravest_effects(allergy: Allergy, site: Site) -> dict[str, tuple[bool, Reason]]:
    found: dict[str, tuple[bool, Reason]] = {}
    text = excerpt(allergy.text)
    for reaction in allergy.reactions:
        for drug, excludes, rule, message, source in _effects(allergy, reaction, site):
            if drug not in found or excludes > found[drug][0]:
                found[drug] = excludes, Reason(rule, message, source, text, drug)
    return found


def _effects(
    allergy: Allergy, reaction: Reaction, site: Site
) -> Iterator[tuple[str, bool, str, str, str]]:
    """A drug, whether the reaction excludes it, and the rule, message and source that say so."""
    if reaction.is_intolerance:
        message = (
            f"“{excerpt(allergy.text)}” is on record. It reads as an intolerance, not an allergy."
        )
        yield from ((d, False, "allergy_intolerance", message, _RECORD) for d in reaction.drugs)
        return
    message = f"Allergy on record: “{excerpt(allergy.text)}”."
    # To have had this very drug outweighs a mild reaction to its relatives.
    tolerated = set(allergy.tolerated) - reaction.named
    waived = set() if reaction.is_severe else tolerated
    yield from ((drug, drug not in waived, "allergy", message, _RECORD) for drug in reaction.drugs)
    for rule in site.table("cross_reactions", CrossReaction):
        drugs = rule.drugs - tolerated if rule.effect == "warn" else rule.drugs
        for drug in drugs if rule.follows(reaction) else ():
            excludes = rule.excludes(reaction) and not (drug in waived and rule.reaction is None)
            yield drug, excludes, f"allergy_{rule.rule}", f"{message} {rule.note}", rule.source


def unread_allergies(situation: Situation) -> Iterator[Alert]:
    """One alert for what the entries leave open."""
    entries = allergies(situation)
    is_any_named = any(one.reactions for one in entries)
    sentences = []
    if unnamed := [f"“{excerpt(one.text)}”" for one in entries if one.is_unnamed]:
        advice = "Check that it is one of those named." if is_any_named else "Find out which."
        sentences.append(f"An allergy does not name its antibiotic: {listing(unnamed)}. {advice}")
    if entries and all(one.is_unknown for one in entries):
        sentences.append("The record does not say what the allergies are. Ask.")
    # A substance that is not known at all may be a brand of an antibiotic.
    has_stranger = any(one.leftover and not one.reactions for one in entries)
    urgency = Urgency.WARNING if sentences or has_stranger else Urgency.INFO
    if unread := [f"“{excerpt(one.leftover)}”" for one in entries if one.leftover]:
        sentences.append(f"Not read as an antibiotic or a reaction: {listing(unread)}.")
    if sentences:
        yield Alert("allergy", urgency, " ".join(sentences))
