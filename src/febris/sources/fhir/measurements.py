"""Observations that are numbers: laboratory results, vital signs and their components."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from msgspec.structs import replace

from febris.display.prose import quoted
from febris.events.schema import Kind
from febris.events.vocabulary.dictionary import TEST
from febris.events.vocabulary.lookup import corrected, read_code, read_name
from febris.events.vocabulary.text_values import mentions
from febris.events.vocabulary.units import conversion, molar_unit
from febris.events.vocabulary.variables import Variable, find_variable, variables
from febris.site import Site
from febris.sources.fhir.links import Links, Row, doubt_row, prefixed
from febris.sources.fhir.resources import Concept, Observation, Specimen
from febris.sources.loinc_names import analyte_named
from febris.sources.mimic_iv import MimicItem

_MEASURED = (Kind.MEASUREMENT, Kind.STATIC)
# Words that laboratories add to a name without changing what it measures.
_PADDING = re.compile(
    r"(?i)\b(serum|plasma|(whole )?blood|ser|pl|bld|level|lvl|count|auto(mated)?|poc|istat|total|"
    r"abs(olute)?|result)\b|#|\([^)]*\)"
)
_ANOTHER_TEST = re.compile(
    r"(?i)\[|ratio|clearance|gfr|direct|conjugated|a1c|isoenz|mb\b|peak|immature|atypical|reactive"
    r"|morpholog|smear|distribution|antibod|\bab\b|specific|subclass|estimat|previous|baseline"
)
_PREGNANCY_TEST = re.compile(r"(?i)pregnan|choriogonadotropin|\bb?hcg\b")
_PREGNANT = re.compile(r"(?i)(patient )?(currently )?pregnan(t|cy)|pos(itive)?|detected|yes|true")
_NEVER_TAKEN = ("not-performed", "not-asked", "not-applicable", "temp-unknown", "asked-declined")


@dataclass(frozen=True, eq=False)  # It is then quick to hash.
class _Measure:
    variable: Variable
    unit: str | None = None  # for a result that comes without one
    is_certain: bool = True


class Measurements:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._measure = lru_cache(maxsize=8192)(self._measure_of)
        self._unit = lru_cache(maxsize=1024)(self._unit_of)

    def rows(self, observation: Observation) -> list[Row] | None:
        """None if the observation is nothing that febris measures."""
        rows: list[Row] | None = None
        for result in (observation, *observation.component):
            if measure := self._measure(result.code):
                cells = self._cells(result, measure)
                if not measure.is_certain:
                    cells = self._doubt(observation, result, measure, cells)
                if cells:
                    cells["time"] = observation.effective or observation.issued
                    cells["available_time"] = observation.issued
                    if observation.specimen.reference or observation.specimen.display:
                        cells["specimen"] = self._other_fluid(observation, measure)
                    rows = [*(rows or ()), cells]
                elif measure.is_certain:
                    rows = rows or []
        return rows

    def dictionary_name(self, concept: Concept) -> str:
        """With any LOINC code, since "Creatinine" under another code may be that of urine."""
        words = self._links.words(concept)
        loincs = [code for code in map(prefixed, concept.coding) if code.startswith("LOINC:")]
        return f"{words} ({loincs[0]})" if loincs and words != loincs[0] else words

    def _measure_of(self, concept: Concept) -> _Measure | None:
        site, names = self._links.site, self._links.names(concept)
        if corrected(name := self.dictionary_name(concept), TEST, site):
            told = read_name(name, TEST, site)
            is_measured = told and told.variable.kind in _MEASURED
            return _Measure(told.variable, told.unit) if told and is_measured else None
        codes = [prefixed(coding) for coding in concept.coding]
        analyte = next(filter(None, (analyte_named(name, site) for name in reversed(names))), None)
        for code in codes:
            if code.startswith("MIMIC:"):
                return _mimic_items(site).get(code)
            if code.startswith("LOINC:") and (variable := _measured(code, site)):
                return _Measure(variable, (analyte and analyte.unit) or molar_unit(code, site))
        if analyte:
            return _Measure(variables(site)[analyte.code], analyte.unit)
        if any(map(_PREGNANCY_TEST.search, names)):
            return _Measure(variables(site)["pregnancy"])
        # Under a LOINC code that febris does not know, "Creatinine" may be that of urine.
        is_certain = not any(code.startswith("LOINC:") for code in codes)
        others = [n for n in names if _ANOTHER_TEST.search(n) or mentions("other_fluid", n, site)]
        if any(not _measured(name, site) for name in others):
            return None
        for found in (read_code(text, site) for n in names for text in (n, _PADDING.sub("", n))):
            if found and found.variable.kind in _MEASURED:
                return _Measure(found.variable, found.unit, is_certain)
        words = [_measured(word, site) for word in re.findall(r"[^\W_]{3,}", " ".join(names))]
        variable = next(filter(None, words), None)
        # Every word may be one of its names, as in "ALT/SGPT".
        is_certain = is_certain and len(set(words)) == 1
        return _Measure(variable, is_certain=is_certain) if variable else None

    def _cells(self, result: Observation, measure: _Measure) -> Row | None:
        code, quantity = measure.variable.code, result.value_quantity
        if quantity.value is None and (bounds := result.value_range):
            low, high = bounds.low, bounds.high
            if (low.value is None) != (high.value is None):
                bound = high if low.value is None else low
                quantity = replace(bound, comparator="<=" if bound is high else ">=")
        if quantity.value is not None and code != "pregnancy":
            return {
                "code": code,
                "numeric_value": quantity.value,
                "comparator": quantity.comparator or None,
                "unit": self._unit(measure, quantity.code, quantity.unit),
            }
        text = result.value_string.strip() or self._links.name(result.value_codeable_concept)
        if code == "pregnancy":
            is_pregnant = result.value_boolean or _PREGNANT.fullmatch(
                self._links.known_name(result.value_codeable_concept) or text
            )
            return {"code": code} if is_pregnant else None
        if (whole := result.value_integer) is not None:
            return {"code": code, "numeric_value": float(whole), "unit": measure.unit}
        if not text and (result.value_range or result.value_ratio):
            text = "a range or a ratio"
        elif not text and measure.variable.fluid and _has_failed(result):
            # A test that failed stays, so that an older result does not pass for the newest.
            text = result.data_absent_reason.text or "not reported"
        return {"code": code, "text_value": text, "unit": measure.unit} if text else None

    def _unit_of(self, measure: _Measure, coded: str, written: str) -> str | None:
        """UCUM's code, unless only the words can be read: some systems have codes of their own."""
        units = [unit for unit in (coded, written, measure.unit) if unit]
        known = (u for u in units if u == "%" or conversion(measure.variable, u, self._links.site))
        return next(known, next(iter(units), None))

    def _doubt(
        self, observation: Observation, result: Observation, measure: _Measure, cells: Row | None
    ) -> Row | None:
        """A laboratory result that might be the variable is named, if its unit and size fit."""
        variable, cells = measure.variable, cells or {}
        number, unit = cells.get("numeric_value"), cells.get("unit")
        is_of_bedside = any(c.has("vital-signs", "survey", "exam") for c in observation.category)
        if number is None or not unit or is_of_bedside:
            return None
        known = conversion(variable, unit, self._links.site)
        fits = known and variable.low <= number * known.factor + known.offset <= variable.high
        if not fits or self._other_fluid(observation, measure):
            return None
        self._links.unused_tests[result.code] += 1
        coding = " ".join(prefixed(coding).strip(":") for coding in result.code.coding[:1])
        sentence = (
            f"{variable.code} may be what {quoted(self._links.name(result.code))} measures "
            f"({number:g} {unit}), but its code is not known{f': {coding}' if coding else ''}."
        )
        return doubt_row(sentence, None, could_reverse=True)

    def _other_fluid(self, observation: Observation, measure: _Measure) -> str | None:
        specimen = self._links.seen(Specimen, observation.specimen)
        name = self._links.name(specimen.type) if specimen else observation.specimen.display
        is_of_urine = measure.variable.code == "urine_output"
        is_other = not is_of_urine and mentions("other_fluid", name, self._links.site)
        return name if is_other else None


def _has_failed(result: Observation) -> bool:
    """Of a laboratory test with no value."""
    if reason := result.data_absent_reason:
        return not reason.has(*_NEVER_TAKEN)
    return result.status == "final" and not (result.component or result.has_member)


@lru_cache(maxsize=4096)
def _measured(name: str, site: Site) -> Variable | None:
    variable = find_variable(name, site)
    return variable if variable and variable.kind in _MEASURED else None


@lru_cache(maxsize=4)
def _mimic_items(site: Site) -> Mapping[str, _Measure]:
    """MIMIC-IV's items, less those that need other rows: percentages, and gases of any blood."""
    return {
        f"MIMIC:{item.itemid}": _Measure(variable, item.unit)
        for item in site.table("mimic_items", MimicItem)
        if item.unit != "%" and item.code != "pao2" and (variable := _measured(item.code, site))
    }
