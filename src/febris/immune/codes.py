"""Which row of a table a diagnosis code belongs to, by the hierarchy of its code system."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache

from febris.events.vocabulary.diagnoses import diagnosis_code
from febris.immune.rows import CodedRow
from febris.io.typed import listed
from febris.site import SHIPPED, Row


class CodeIndex:
    """Gives a code to one row only: that of the most specific code above it."""

    def __init__(self, rows: Mapping[str, CodedRow]) -> None:
        """Where unrelated HPO terms above a code belong to several rows, the first row wins."""
        self._rows = rows
        self._owners = {code: name for name in reversed([*rows]) for code in rows[name].included}

    def owner(self, code: str) -> str | None:
        """WHO's ICD-10 and ICD-10-CM mostly agree, and a file seldom says which it holds."""
        system, _, body = code.partition(":")
        if (name := self._owner(code)) or not system.startswith("ICD10"):
            return name
        if system == "ICD10":
            return self._owner(f"ICD10CM:{body}")
        return self._owners.get(f"ICD10:{body}")

    def _owner(self, code: str) -> str | None:
        above, owners = lineage(code), self._owners
        parents = {p for p in above if p in owners}
        parents = {p for p in parents if above.isdisjoint(self._rows[owners[p]].excluded)}
        broader = {parent for child in parents for parent in lineage(child) - {child}}
        names = {owners[parent] for parent in parents - broader}
        return next(name for name in self._rows if name in names) if names else None


def lineage(code: str) -> frozenset[str]:
    """A code and those above it; of HPO terms, only those that the shipped tables list."""
    if code.startswith("HP:"):
        return frozenset({code, *listed(hpo_terms().get(code, {}).get("listed", ""))})
    return frozenset(code[:end] for end in range(code.index(":") + 4, len(code) + 1))


@cache
def hpo_terms() -> Mapping[str, Row]:
    return {row["term"]: row for row in SHIPPED.rows("immune_hpo")}


@cache
def terms_by_snomed() -> Mapping[str, str]:
    """The HPO's own cross-references."""
    return {concept: term for term, row in hpo_terms().items() for concept in listed(row["snomed"])}


def written(code: str) -> str:
    """A checked code as people write it: `J18.9`, `ICD9CM:382.9`, `HP:0002090`."""
    system, body = code.split(":")
    if system in ("HP", "SNOMED"):
        return code
    stem = 4 if system == "ICD9CM" and body.startswith("E") else 3
    dotted = f"{body[:stem]}.{body[stem:]}".removesuffix(".")
    return dotted if system == "ICD10CM" else f"{system}:{dotted}"


def typed_code(text: str) -> str | None:
    """A code that someone typed, where a bare `5720` is ICD-9-CM."""
    is_number = re.fullmatch(r"\d{3,5}|\d{3}\.\d*", text.strip())
    return diagnosis_code(f"ICD9CM:{text.strip()}" if is_number else text)


def did_you_mean(text: str, candidates: Sequence[str]) -> str:
    nearest = get_close_matches(text[:80], candidates, n=1, cutoff=0.4)
    return f" The nearest is {nearest[0]}." if nearest else ""
