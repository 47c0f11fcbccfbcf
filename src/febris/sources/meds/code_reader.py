"""What a MEDS code stands for. The standard leaves codes free, but most follow a few habits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from febris.events.schema import Kind
from febris.events.vocabulary.drugs import antibiotic_code, medication_code
from febris.events.vocabulary.lookup import find_code
from febris.events.vocabulary.text_values import route_in_name
from febris.io.typed import Pattern
from febris.site import Site
from febris.sources.loinc_names import analyte_named

_DRUG_SYSTEMS = re.compile(r"(?i)(rxnorm( extension)?|ndc|atc)/")


class MedsMeaning(NamedTuple):
    code: str
    kind: Kind
    unit: str | None = None
    text: str | None = None  # a value that the code itself holds, or for an antibiotic its route


@dataclass(frozen=True)
class MedsPattern:
    pattern: Pattern
    code: str = ""  # empty for what is to be passed over; these three may use the pattern's groups
    unit: str = ""
    text: str = ""
    mimic: Literal["yes", "no"] = "no"  # whether it also holds for MIMIC-IV's conversion


class CodeReader:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.rules = site.table("meds_patterns", MedsPattern)

    def read(
        self, code: str, description: str | None, parents: Sequence[str], is_mimic: bool
    ) -> MedsMeaning | None:
        """By the code itself, by the first rule that fits it, or else by its parents."""
        if not is_mimic and (meaning := self._known(code)):
            return meaning
        unit = None
        for rule in self.rules:
            if (rule.mimic == "yes" or not is_mimic) and (match := rule.pattern.fullmatch(code)):
                if not rule.code:
                    return None
                unit = match.expand(rule.unit) or None
                if meaning := self._known(match.expand(rule.code), unit, match.expand(rule.text)):
                    return meaning
                break
        if is_mimic:
            return None
        # A parent in any other system is more likely to be in a table of ours.
        parents = sorted(parents, key=lambda parent: "snomed" in parent.lower())
        by_parent = filter(None, (self._known(parent, unit) for parent in parents))
        # A product's code is in no dictionary of ours, but its description names its ingredients.
        is_drug = any(_DRUG_SYSTEMS.match(name or "") for name in (code, *parents))
        if is_drug and description and (drug := antibiotic_code(description, self.site)):
            return MedsMeaning(drug, Kind.ANTIBIOTIC, text=route_in_name(description, self.site))
        if is_drug and description and (drug := medication_code(description, self.site)):
            return MedsMeaning(drug, Kind.MEDICATION, text=route_in_name(description, self.site))
        if by_code := next(by_parent, None):
            return by_code
        analyte = analyte_named(description or "", self.site)
        return analyte and MedsMeaning(analyte.code, Kind.MEASUREMENT, unit or analyte.unit)

    def _known(
        self, name: str, unit: str | None = None, text: str | None = None
    ) -> MedsMeaning | None:
        found = find_code(name, self.site) or find_code(name.replace("/", ":", 1), self.site)
        if found is None:
            return None
        return MedsMeaning(found.variable.code, found.variable.kind, unit, text or found.route)
