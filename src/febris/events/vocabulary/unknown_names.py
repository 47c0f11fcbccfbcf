"""What a name that febris does not know may stand for, and so whether an answer must name it."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from febris.events.schema import Kind
from febris.events.vocabulary.dictionary import DIAGNOSIS, DRUG, TEST, told_kind
from febris.events.vocabulary.drugs import (
    LIKE_AN_ANTIBIOTIC,
    antibiotic_code,
    codes_by_name,
    medication_code,
)
from febris.events.vocabulary.lookup import DOSE_WORDS
from febris.events.vocabulary.text_values import leftover, mentions, route_in_name
from febris.events.vocabulary.variables import find_variable, folded, variables_by_name
from febris.site import Site

# Among other words, the name of one of these may be a result that the advice turns on.
_DECISIVE = {"creatinine", "bilirubin_total", "platelets", "neutrophils", "lymphocytes", "alt"}
_DECISIVE |= {"igg", "iga", "igm", "pao2"}
_MOST_WORDS = 12
_LIKE_A_DIAGNOSIS = re.compile(r"(?i)^(icd|snomed|hpo?[:_\d])|^[a-z]? ?\d[\d., ]*\w?$")


class Suspicion(NamedTuple):
    code: str | None  # what it may be meant for
    is_grave: bool = True


@lru_cache(maxsize=4096)
def suspicion(written: str, site: Site, route: str | None = None) -> Suspicion | None:
    """None for a name that cannot bear on an answer. It may start with its kind."""
    kind, name = told_kind(written)
    if kind == DIAGNOSIS or (not kind and not route and _LIKE_A_DIAGNOSIS.search(name)):
        return Suspicion(f"ICD9CM:{name}" if re.fullmatch(r"\d{4,5}", name) else None, False)
    as_drug = None if kind == TEST else _as_a_drug(name, kind == DRUG, route, site)
    return (None if kind == DRUG else _as_a_test(name, site)) or as_drug


def nearest_code(written: str, site: Site) -> str | None:
    return (suspicion(written, site) or Suspicion(None)).code


def _as_a_drug(name: str, is_drug: bool, route: str | None, site: Site) -> Suspicion | None:
    is_surely_a_drug = is_drug or bool(route)  # "Oral intake" has a route in its name too.
    route = route or route_in_name(name, site)
    is_drug = is_drug or bool(route)
    if route == "local" or (not is_drug and len(name) <= 3):
        return None
    words = re.findall(r"[a-z]{2,}", leftover(name, site, *DOSE_WORDS))[:_MOST_WORDS]
    names = codes_by_name(site)
    likely = [_misspelt(word, names) for word in words]
    if is_drug and len(words) == 1 and name.lower().startswith(words[0]):
        likely.append(names.get(words[0]))  # an abbreviation
    if code := antibiotic_code(name, site) or next(filter(None, likely), None):
        return Suspicion(code)
    if mentions("other_antimicrobial", name, site):
        return Suspicion(None, False)
    pumps = (find_variable(word, site) for word in words)
    pump = next((v.code for v in pumps if v and v.kind == Kind.SUPPORT and v.unit), None)
    if code := medication_code(name, site) or (None if route == "enteral" else pump):
        return Suspicion(code)
    # An item's number, or a name in another script, could be anything.
    is_opaque = is_drug and re.search(r"^[^A-Za-z]*$|[^\W\d_A-Za-zÀ-ɏ]{2}", name)
    if is_opaque or LIKE_AN_ANTIBIOTIC.search(name) or mentions("telling_name", name, site):
        return Suspicion(None)
    # A brand's name may give no hint, so only a drug that is known to be another passes in silence.
    is_other = mentions("other_drug", name, site) or mentions("oral_drug", name, site)
    is_named = (is_surely_a_drug or route == "systemic") and any(len(word) > 4 for word in words)
    return Suspicion(None, False) if is_named and not is_other else None


def _as_a_test(name: str, site: Site) -> Suspicion | None:
    if name.isdigit():  # an item that its dictionary lacks
        return Suspicion(None, False)
    if mentions("test_of_infection", name, site):
        return Suspicion("culture", False)
    if mentions("other_test", name, site) or mentions("other_fluid", name, site):
        return None
    names = _test_names(site)
    named = (names.get(word) for word in re.findall(r"[a-z\d]{3,}", name.lower()))
    code = _misspelt(folded(name), names) or next((c for c in named if c in _DECISIVE), None)
    return Suspicion(code) if code else None


def _misspelt(word: str, names: Mapping[str, str]) -> str | None:
    """The code of a name that is about one letter away. Short names are too alike for that."""
    close = len(word) > 4 and get_close_matches(word, names, 1, 1 - 1.2 / len(word))
    return names[close[0]] if close and len(close[0]) > 4 else None


@lru_cache
def _test_names(site: Site) -> dict[str, str]:
    unlike = ("loinc", "unread", "leftout", "absent")
    named = variables_by_name(site).items()
    names = {name: variable.code for name, variable in named if not name.startswith(unlike)}
    return names | {"po2": "pao2"}  # It may as well be venous.
