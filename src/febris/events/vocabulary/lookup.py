"""Finding what a written code stands for. A name is matched whole."""

import re
from functools import lru_cache
from typing import NamedTuple

from febris.events.schema import COURSES, Kind
from febris.events.vocabulary.diagnoses import diagnosis_code
from febris.events.vocabulary.dictionary import DIAGNOSIS, DRUG, IGNORE, TEST, corrections
from febris.events.vocabulary.drugs import ANTIBIOTICS, MEDICATIONS, drugs_in, split_names
from febris.events.vocabulary.text_values import leftover, mentions, route_in_name, route_of, spaced
from febris.events.vocabulary.units import conversion
from febris.events.vocabulary.variables import Variable, find_variable, folded, variables
from febris.site import Site

OTHER_MEASUREMENT = "other:"
DOSE_WORDS = ("local", "enteral", "systemic", "preparation")
_LEFT_OUT = Variable("left_out", kind=Kind.MARKER)
_LONGEST_NAME = 200
_KINDS_OF = {
    DRUG: COURSES,
    TEST: (Kind.MEASUREMENT, Kind.STATIC, Kind.MARKER, Kind.MICROBIOLOGY, Kind.ALLERGY),
    DIAGNOSIS: (Kind.DIAGNOSIS, Kind.MARKER, Kind.ALLERGY),
}
_OF_AN_INFUSION = re.compile(r"\b(\d+|iv|infusion|gtt|rate|bitartrate)\b|%")
# What stands between the analyte and its fluid in LOINC's long names, and the method after that.
_LOINC_PROPERTY = re.compile(r"\[[\w #]+/volume\] in |(?<=Serum) or | by \w+ count$")
_RATE_IN_NAME = re.compile(r"(?i)[(\[ ]([a-zµμ]+(/kg)?/(min|hr?|hour))[)\] ]*$")
_NAME_AND_UNIT = re.compile(r"(.+?)[\s,_]*(?:[(\[]\s*(.+?)\s*[)\]]|(?:\bin |\s|_)(\S+)|(%))")


class Found(NamedTuple):
    variable: Variable
    route: str | None = None  # where the name itself tells it, as in "vancomycin oral"
    unit: str | None = None  # likewise, as in "creatinine (µmol/L)"
    words: str | None = None  # an allergy's own name, a culture's specimen, or why it is left out


def variable_named(written: str, site: Site) -> Found | None:
    if variable := find_variable(written, site):
        return Found(variable, unit="%" if written.endswith(variable.loinc_percent) else None)
    return None


@lru_cache(maxsize=4096)
def find_code(written: str, site: Site) -> Found | None:
    if written.startswith(OTHER_MEASUREMENT):
        return Found(Variable(written, written.removeprefix(OTHER_MEASUREMENT), Kind.MEASUREMENT))
    if found := variable_named(written, site):
        return found
    if code := diagnosis_code(written):
        return Found(Variable(code, code, Kind.DIAGNOSIS))
    return _drug(written, ANTIBIOTICS, site) or _drug(written, MEDICATIONS, site)


@lru_cache(maxsize=4096)
def read_code(written: str, site: Site) -> Found | None:
    """As `find_code`, for a name that may also tell a unit, a fluid, a level or an allergy."""
    if len(written) > _LONGEST_NAME:
        return find_code(written, site)
    if found := _in_other_words(written, site):
        rate = found.variable.kind == Kind.SUPPORT and _RATE_IN_NAME.search(written)
        return found._replace(unit=rate[1]) if rate else found
    if parts := _NAME_AND_UNIT.fullmatch(re.sub(r"^%\s*(.+)", r"\1 %", written)):
        found, unit = _in_other_words(parts[1], site), parts[2] or parts[3] or parts[4]
        if found and found.variable.unit and conversion(found.variable, unit, site):
            return found._replace(unit=unit)
        is_left_out = found and found.variable == _LEFT_OUT and re.search("[/%]", unit)
        # As in "Alanine aminotransferase (ALT)".
        if found and (is_left_out or found.variable == find_variable(unit, site)):
            return found
    return None


@lru_cache(maxsize=4096)
def read_name(name: str, kind: str | None, site: Site) -> Found | None:
    """As `read_code`, by the site's dictionary first, and only among the names of its kind."""
    if reading := corrected(name, kind, site):
        if reading == IGNORE:
            return Found(_LEFT_OUT, words="ignored by the dictionary")
        found = read_code(reading, site)
        return found and found._replace(route=found.route or route_in_name(name, site))
    if not (found := read_code(name, site)) or not kind or found.variable == _LEFT_OUT:
        return found
    variable = found.variable
    if kind == TEST and variable.kind in (Kind.ANTIBIOTIC, Kind.MEDICATION):
        return level_of(variable.code, name, site)
    if kind == DRUG and variable.code.endswith("_level"):
        return Found(_LEFT_OUT, words=f"an order for {variable.code}")
    return found if variable.kind in _KINDS_OF[kind] else None


def corrected(name: str, kind: str | None, site: Site) -> str | None:
    return corrections(kind, site).get(name.lower())


def _in_other_words(written: str, site: Site) -> Found | None:
    readers = (find_code, _allergy, _culture, _result, _infusion, _level)
    return next(filter(None, (read(written, site) for read in readers)), None)


def _allergy(written: str, site: Site) -> Found | None:
    name = written.replace("_", " ")
    is_allergy = re.search(r"(?i)\ballerg(y|ies|ic to)\b", name)
    return Found(variables(site)["allergy"], words=name) if is_allergy else None


def _culture(written: str, site: Site) -> Found | None:
    match = re.fullmatch(r"(.+) (?:cultures?|cx)|cultures?,? (?:of )?(.+)", spaced(written))
    if not match or leftover(match[1] or match[2], site, "blood", "other_fluid", "cultured"):
        return None
    return Found(variables(site)["culture"], words=match[1] or match[2])


def _result(written: str, site: Site) -> Found | None:
    name = _LOINC_PROPERTY.sub(" ", written)
    name = leftover(name, site, "blood", "level", "count", "other_fluid")
    variable = find_variable(name, site)
    is_a_salt = re.search("(?i)heparin|citrate|edta", written) and not re.search(
        "(?i)plasma|blood", written
    )
    if is_a_salt or not (variable and variable.fluid):
        return None
    if is_of_another_fluid(variable, written, site):
        return Found(_LEFT_OUT, words=f"{variable.code} of a fluid other than {variable.fluid}")
    return Found(variable)


def is_of_another_fluid(variable: Variable, words: str, site: Site) -> bool:
    is_venous = variable.fluid == "arterial blood" and mentions("venous", words, site)
    return is_venous or mentions("other_fluid", words, site)


def _infusion(written: str, site: Site) -> Found | None:
    variable = find_variable(_OF_AN_INFUSION.sub("", leftover(written, site, "preparation")), site)
    is_infused = variable and variable.kind == Kind.SUPPORT and variable.unit
    return Found(variable) if variable and is_infused and "bolus" not in written.lower() else None


def _level(written: str, site: Site) -> Found | None:
    drug = mentions("level", written, site) and find_code(leftover(written, site, "level"), site)
    if drug and drug.variable.kind in (Kind.ANTIBIOTIC, Kind.MEDICATION):
        return level_of(drug.variable.code, written, site)
    return None


def level_of(drug: str, words: str, site: Site) -> Found:
    """The variable of a drug's level. A peak has its own, since the limits are for a trough."""
    variable = variables(site).get(f"{drug}_{'peak' if mentions('peak', words, site) else 'level'}")
    return Found(variable) if variable else Found(_LEFT_OUT, words=f"{drug} level")


def _drug(written: str, table: str, site: Site) -> Found | None:
    # Outside susceptibility results, PT is a clotting time and PIP an airway pressure.
    if len(written) <= 3 and mentions("no_drug", written, site):
        return None
    codes, rest = split_names(written, site, table)
    # Any other word may change the meaning, as in "vancomycin desensitization".
    if len(codes) != 1 or (
        rest.strip() and re.search(r"[^\s\d%]", leftover(rest, site, *DOSE_WORDS))
    ):
        return None
    kind = Kind.ANTIBIOTIC if table == ANTIBIOTICS else Kind.MEDICATION
    drug = drugs_in(table, site)[codes[0]]
    rest = re.sub(r"\bod\b", "", rest)  # Behind a drug it is once daily, and not the right eye.
    # ATC files a drug that stays in the gut under A07.
    route = "enteral" if folded(written).startswith("atca07") else None
    return Found(Variable(drug.code, drug.label, kind), route_of(rest, site) if rest else route)
