"""Susceptibility as it is written: in a report's sentences, and in the name of a test."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from febris.events.vocabulary.drugs import codes_by_name, split_names
from febris.events.vocabulary.variables import folded
from febris.io.typed import Words
from febris.sepsis.microbiology.drug_cells import group_patterns
from febris.sepsis.microbiology.organisms import Focus
from febris.site import Site
from febris.text import Status, plain
from febris.text.negation import status_at

RESULTS = ("S", "SDD", "I", "R")  # best first

# In the text each drug becomes `@` and a number, and each result `=` and its letters.
_RESULT_WORDS = {
    "SDD": r"(?:susceptible|sensitive),? (?:at |with )?(?:dose dependent|increased exposure)|s ?dd",
    "R": r"(?:non|not|in|no longer) ?(?:susceptib|sensitiv)\w+|(?:high level )?resist[ae]n\w+"
    r"|ineffective|not effective|res|r|ns",
    "I": r"(?:reduced|decreased) (?:susceptib|sensitiv)\w+|intermediate|i",
    "S": r"(?:fully )?(?:susceptible|sensitive)|sens|susc|s",
}
_DRUGS = r"(?P<drugs>@\d+(?:,? (?:and |or )?@\d+)*)\b"
_RESULT = r"=(?P<result>[A-Z]+)"
_MEASURE = (
    r"(?:,? (?:mic|etest|screen|disc|zone|\d+|mm|[mu]g|mcg|μg|m?l|is|was|of|tested"
    r"|are|were|should|be|considered|reported|as))*"
)
_SENTENCES = (
    # "Resistant to A and B, C sensitive": C belongs to the next sentence.
    rf"{_RESULT} (?:_ )?(?:to|against) (?:both |all )?{_DRUGS}(?! =[A-Z]+\b(?! (?:to|against|@)))",
    rf"{_DRUGS}{_MEASURE},? {_RESULT}",
    rf"{_RESULT} {_DRUGS}",
)
_OPENS_WITH_HEADING = r"[^@=]*=[A-Z]+ @"  # as in "R: ampicillin, cefazolin S: gentamicin"
_EXCEPTION = re.compile(
    r"(=([RS]) to [^=]*?),? (?:except|apart from|other than)(?: for| to)? (?=@)"
)
_OPPOSITE = {"R": "S", "S": "R"}
# A result that belongs to no drug matters only if it is a resistance.
_UNATTACHED = {"S": "_", "SDD": "_", "I": "intermediate", "R": "resistant"}
_GENERAL_REMARK = re.compile(
    r"\b(?:may|might|can|could) (?:develop|become|acquire|emerge)\b[^,]*|\b(?:if|unless)\b[^,]*"
    r"|\b\w+ susceptibility predicts\b[^,]*|\bno resistance(?= genes?| markers?| detected|,|$)"
)
_METHOD = re.compile(r"_[ne][dme]\d*(?:_\d+)?$", re.IGNORECASE)  # as in CRO_ND30
_TEST_WORDS = re.compile(
    r"\b(?:mic|screen\w*|test|etest|disc|disk|zone|strip|by|method|and|or|acid|sodium|iv|im"
    r"|parenteral|systemic|other|result|interpretation|susceptibility|resistan\w+|cilastatin"
    r"|minimum inhibitory concentration|[bgv]|co|\d+|mg|ug|mcg|ml|l)\b|,"
)


@dataclass(frozen=True)
class Breakpoint:
    """A qualifier of a test, as in "Ceftriaxone (meningitis)"."""

    breakpoint: str
    # An S by a stricter one holds everywhere, by a laxer one only for its sources, and by a
    # screen nowhere. An R holds wherever no other result does.
    kind: Literal["stricter", "laxer", "screen"]
    pattern: Words
    sources: tuple[Focus, ...] = ()


class LabTest(NamedTuple):
    drugs: frozenset[str]
    qualifier: Breakpoint | None
    leftover: str


def worst(results: Iterable[str]) -> str:
    return max(results, key=RESULTS.index)


@lru_cache(maxsize=1024)
def read_test(name: str, site: Site) -> LabTest:
    """The drugs that a susceptibility row is about."""
    name = _METHOD.sub("", name.strip())
    known = codes_by_name(site)
    if code := known.get(folded(name)) or known.get(folded(f"atc{name}")):
        return LabTest(frozenset([code]), None, "")
    codes, rest = split_names(name, site)
    drugs, rest = set(codes), plain(rest)
    for pattern, members in () if codes else group_patterns(site):
        if pattern.search(rest):
            drugs, rest = drugs | members, pattern.sub("", rest)
    # "Meropenem (MEM)" and "Ceftolozane/tazobactam 8" repeat parts of the drug's own name.
    parts = {part for code in codes for part in code.split("_")}
    rest = " ".join(w for w in rest.split() if w not in parts and known.get(folded(w)) not in drugs)
    qualifier = None
    for row in reversed(site.table("breakpoints", Breakpoint)):
        if row.pattern.search(rest):
            qualifier, rest = qualifier or row, row.pattern.sub("", rest)
    rest = " ".join(_TEST_WORDS.sub(" ", rest).split())
    if not drugs and (code := known.get(folded(rest))):  # as in "CRO (meningitis)"
        drugs, rest = {code}, ""
    return LabTest(frozenset(drugs), qualifier, rest)


def results_in(words: str, site: Site) -> tuple[dict[str, str], str]:
    """The results that plain text states, by drug, and the text without those sentences."""
    marked = _GENERAL_REMARK.sub("_", words)
    for result, pattern in _RESULT_WORDS.items():
        marked = re.sub(rf"(?<![\w=])(?:{pattern})\b", f"={result}", marked)
    if "=" not in marked:
        return {}, marked
    marked, mentions = _drugs_marked(marked, site)
    marked = _EXCEPTION.sub(lambda rule: f"{rule[1]}, ={_OPPOSITE[rule[2]]} to ", marked)
    of_groups: dict[str, str] = {}
    of_drugs: dict[str, str] = {}  # What is said of one drug outranks what is said of its class.

    def read(sentence: re.Match[str]) -> str:
        result = sentence["result"]
        if (status := status_at(sentence, site)) is not Status.PRESENT:
            if result != "S" or status is not Status.ABSENT:
                return "_"
            result = "R"  # "not ceftriaxone sensitive"
        for number in re.findall(r"\d+", sentence["drugs"]):
            drugs = mentions[int(number)].drugs
            results = of_drugs if len(drugs) == 1 else of_groups
            for drug in drugs:
                results[drug] = worst([result, results.get(drug, "S")])
        return "_"

    onward, backward, headed = _SENTENCES
    marked = re.sub(onward, read, marked)
    for form in (headed, backward) if re.match(_OPENS_WITH_HEADING, marked) else (backward, headed):
        marked = re.sub(form, read, marked)
    marked = re.sub(r"@(\d+)", lambda mention: mentions[int(mention[1])].words, marked)
    return of_groups | of_drugs, re.sub(r"=([A-Z]+)", lambda result: _UNATTACHED[result[1]], marked)


def drugs_named(words: str, site: Site) -> frozenset[str]:
    """In plain text, each by its own name or by its class."""
    return frozenset().union(*(one.drugs for one in _drugs_marked(words, site)[1]))


class _NamedDrugs(NamedTuple):
    words: str
    drugs: frozenset[str]


def _drugs_marked(text: str, site: Site) -> tuple[str, list[_NamedDrugs]]:
    mentions: list[_NamedDrugs] = []

    def mark(words: str, drugs: Iterable[str]) -> str:
        mentions.append(_NamedDrugs(words, frozenset(drugs)))
        return f"@{len(mentions) - 1}"

    for pattern, members in group_patterns(site):
        while group := pattern.search(text):
            text = text[: group.start()] + mark(group[0], members) + text[group.end() :]

    def marked(run: re.Match[str]) -> str:
        pieces = _drugs_among(run[0].split(), site)
        return " ".join(mark(words, [code]) if code else words for words, code in pieces)

    return re.sub(r"\b[a-z]+(?: [a-z]+)*\b", marked, text), mentions


def _drugs_among(words: list[str], site: Site) -> Iterator[tuple[str, str | None]]:
    """Each word, or two that name one drug together, with that drug's code."""
    while words:
        alone = [_code_of(word, site) for word in words[:2]]
        together = _code_of(" ".join(words[:2]), site)
        length = 2 if together and (together not in alone or "_" in together) else 1
        if length == 2 and words[2:3] == ["acid"]:
            length = 3
        yield " ".join(words[:length]), together if length > 1 else alone[0]
        words = words[length:]


@lru_cache(maxsize=4096)
def _code_of(words: str, site: Site) -> str | None:
    codes, rest = split_names(words, site)
    return codes[0] if len(codes) == 1 and not rest.strip() and len(words) > 2 else None
