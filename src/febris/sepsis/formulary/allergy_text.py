"""Reading an allergy entry: what the patient reacts to, only tolerates badly, and can have.

Anything unclear is taken for an allergy, and words that were not understood are kept.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Literal, NamedTuple

from febris.events.vocabulary.drugs import antibiotics, split_names
from febris.io.typed import Words
from febris.sepsis.microbiology.drug_cells import DrugsOrClasses
from febris.sepsis.patient.code_lists import CodeList
from febris.site import Site
from febris.text import affirms, plain

_CLAUSE_END = re.compile(
    r"[,;|()\[\]\n]|(?<!tolerated)(?<!tolerates):|\.\s|\s-\s"
    r"|\b(?:but|except|however|apart from|other than)\b"
)
# "No penicillin" may well mean "do not give it", so a bare "no" clears nothing.
_CLEARS_WHAT_FOLLOWS = re.compile(
    r"\btolerat(?:es|ed|ing)\b(?= \w)|\bnot allergic\b|\bno reaction to\b|\bok with\b"
    r"|\b(?:no|denies) (?:known )?(?:\w+ ){0,2}allerg(?:y|ies)\b"
)
_CLEARED = re.compile(
    r"(?P<names>(?:\w+ ){1,3})tolerated(?: well)?"
    r"|(?:has )?(?:had|received|taken) (?P<given>.+) with(?:out| no) (?:problem|issue|reaction)s?"
)
_DOUBTED = re.compile(
    r"\b(?:not|n t|never|cannot|unable|poorly|barely|if|whether|unknown|unclear|unsure|may|might"
    r"|possibly|initially|first)\b"
)
_STILL_CLEAR = re.compile(
    r"to|and|or|well|iv|in|on|the|past|before|previously|this|last|admission|multiple|courses?|of"
    r"|doses|without|issues?|problems?|reactions?|incident|fine|\d+"
)
# What follows a drug that was tolerated, and says that this changed.
_CHANGED = re.compile(
    r"\b(?:then|now|later|subsequently|since|until|after\w*|re ?(?:exposure|challenge)|no longer"
    r"|this (?:time|admission)|second|third)\b"
)
_UNKNOWN = re.compile(r"(?:allerg\w+ )?(?:unknown|unk|unclear|unsure)?")
_NO_SUBSTANCE = re.compile(r"\b(?:yes|y|true|unnamed|substance|rxnorm|snomed|atc|[a-z]?\d\w*)\b")
_NEAR_SPELLING = 0.88  # "vancomicin" is near enough; "penicillamine" and "lincomycin" are not.


@dataclass(frozen=True)
class Allergen(CodeList):
    """A name for several drugs, or with no `classes` for an antibiotic that is not named."""

    allergen: str
    classes: DrugsOrClasses = frozenset()
    pattern: Words | None = None


@dataclass(frozen=True)
class AllergyWords:
    meaning: Literal["severe", "reaction", "intolerance", "none", "unknown", "filler", "other"]
    pattern: Words
    drugs: DrugsOrClasses = frozenset()  # Empty if the words mean this of any drug.
    explains: Words | None = None  # reactions that are only part of what these words name


class Reaction(NamedTuple):
    named: frozenset[str]
    groups: tuple[frozenset[str], ...]  # the members of each class that is named
    words: str  # what is said of these drugs
    is_intolerance: bool = False
    is_severe: bool = False

    @property
    def drugs(self) -> frozenset[str]:
        return self.named.union(*self.groups)


class Allergy(NamedTuple):
    text: str
    reactions: tuple[Reaction, ...] = ()
    tolerated: frozenset[str] = frozenset()
    leftover: str = ""
    is_unnamed: bool = False  # It is to an antibiotic, and does not say which.
    is_unknown: bool = False  # It says that nobody knows.


@dataclass
class _Mention:
    """Some drugs, with the clause that names them and those after it that name none."""

    named: set[str] = field(default_factory=set)
    groups: list[frozenset[str]] = field(default_factory=list)
    clauses: list[str] = field(default_factory=list)
    is_cleared: bool = False

    @property
    def drugs(self) -> set[str]:
        return self.named.union(*self.groups)

    def reaction(self, words: str, is_severe: bool, is_intolerance: bool = False) -> Reaction:
        return Reaction(frozenset(self.named), tuple(self.groups), words, is_intolerance, is_severe)


def allergens(site: Site) -> list[Allergen]:
    return site.table("allergens", Allergen)


def allergy_words(site: Site) -> list[AllergyWords]:
    return site.table("allergy_words", AllergyWords)


@lru_cache(maxsize=1024)
def read_allergy(text: str, site: Site) -> Allergy:
    mentions = _mentions(text, site)
    # In "hives: penicillin; SJS: Bactrim", what follows a drug is not said of it.
    is_reversed = not mentions[0].drugs and _says(mentions[0].clauses, site, "severe", "reaction")
    # A reaction that stands by itself may be meant for each drug that has none of its own.
    shared = [plain(text)] if is_reversed else [c for one in mentions for c in one.clauses[1:]]
    reactions, tolerated, leftover = [], set[str](), []
    undescribed: dict[frozenset[str], _Mention] = {}  # one for each set of drugs
    for mention in mentions:
        _drop_explained(mention, site)
        leftover += (unread := _unread(mention, site))
        if mention.is_cleared:
            tolerated |= mention.drugs
        elif mention.drugs and not is_reversed and (own := _own_reaction(mention, unread, site)):
            reactions.append(own)
        elif mention.drugs:
            first = undescribed.setdefault(frozenset(mention.drugs), mention)
            first.clauses += [] if first is mention else mention.clauses
    is_severe = bool(undescribed) and _says(shared, site, "severe")
    for mention in undescribed.values():
        words = ", ".join(dict.fromkeys([*mention.clauses, *shared]))
        is_its_severe = is_severe or _says(mention.clauses, site, "severe")
        reactions.append(mention.reaction(words, is_severe=is_its_severe))
    if reactions:
        return Allergy(text, tuple(reactions), frozenset(tolerated), " ".join(leftover))
    is_unknown = bool(_UNKNOWN.fullmatch(plain(text)) or _says([plain(text)], site, "unknown"))
    is_unnamed = any(not group for one in mentions if not one.is_cleared for group in one.groups)
    is_unnamed |= not (tolerated or is_unknown) and _names_nothing(text, leftover, site)
    words = "" if is_unknown else " ".join(leftover)
    return Allergy(text, (), frozenset(tolerated), words, is_unnamed, is_unknown)


def _names_nothing(text: str, unread: list[str], site: Site) -> bool:
    """Whether it is only a "yes", a reaction or a code, and so may be to an antibiotic."""
    words = [plain(text)]
    if _says(words, site, "none", "other") or not all(map(_NO_SUBSTANCE.fullmatch, unread)):
        return False
    is_affirmed = _NO_SUBSTANCE.search(words[0]) and words[0] != "0"
    return bool(is_affirmed) or _says(words, site, "severe", "reaction")


def _mentions(text: str, site: Site) -> list[_Mention]:
    mentions = [_Mention(clauses=[""])]
    for clause in filter(None, map(plain, _CLAUSE_END.split(text.lower()))):
        for words, is_cleared in _parts(clause, site):
            mention = _mention(words, site)
            if mention.named or mention.groups:
                mention.is_cleared = is_cleared and "?" not in text
                mentions.append(mention)
            elif _is_other_allergen(words, site):
                mentions.append(mention)  # What follows is said of latex or codeine.
            elif not is_cleared:
                mentions[-1].clauses.append(words)
                if _CHANGED.search(words) or _says([words], site, "severe", "reaction"):
                    mentions[-1].is_cleared = False
    return mentions


def _is_other_allergen(words: str, site: Site) -> bool:
    """As "codeine nausea" is, and "hives needing Benadryl" is not."""
    rows = (row for row in allergy_words(site) if row.meaning == "other")
    return any(row.pattern.match(words) for row in rows) and not _CHANGED.search(words)


def _parts(clause: str, site: Site) -> list[tuple[str, bool]]:
    """A clause, with a plain list of what the patient can have set apart and marked."""
    if (match := _CLEARED.fullmatch(clause)) and not _DOUBTED.search(clause):
        names = match["names"] or match["given"]
        if _is_plain_list(names, site):
            return [(names, True)]
    if cleared := _CLEARS_WHAT_FOLLOWS.search(clause):
        before, after = clause[: cleared.start()], clause[cleared.end() :]
        if not _DOUBTED.search(before) and _is_plain_list(after, site):
            return [(before, False), (after, True)]
    return [(clause, False)]


def _is_plain_list(words: str, site: Site) -> bool:
    return all(map(_STILL_CLEAR.fullmatch, _mention(words, site).clauses[0].split()))


def _mention(words: str, site: Site) -> _Mention:
    """The drugs that some words name. Its one clause holds the other words."""
    named, rest = split_names(words, site)
    others = []
    for word in rest.split():
        if near := _spelt_like(word, site):
            named += near
        else:
            others.append(word)
    rest, groups = " ".join(others), []
    for row in allergens(site):
        if row.pattern and row.pattern.search(rest):
            groups.append(row.classes)
            rest = row.pattern.sub(" ", rest)
    return _Mention(set(named), groups, [" ".join(rest.split())])


@lru_cache(maxsize=4096)
def _spelt_like(word: str, site: Site) -> list[str]:
    return get_close_matches(word, antibiotics(site), 1, _NEAR_SPELLING)


def _says(clauses: Iterable[str], site: Site, *meanings: str) -> bool:
    words = ", ".join(clauses)
    return any(
        affirms(r.pattern, words, site) for r in allergy_words(site) if r.meaning in meanings
    )


def _drop_explained(mention: _Mention, site: Site) -> None:
    """The itch of an infusion reaction is no allergy."""
    for row in allergy_words(site):
        is_meant = mention.drugs and mention.drugs <= row.drugs
        if row.explains and is_meant and affirms(row.pattern, ", ".join(mention.clauses)):
            named = [match[0] for words in mention.clauses for match in row.pattern.finditer(words)]
            others = (row.pattern.sub(" ", words) for words in mention.clauses)
            mention.clauses = [*(row.explains.sub(" ", words) for words in others), *named]


def _unread(mention: _Mention, site: Site) -> list[str]:
    words = " ".join(mention.clauses[1:] if mention.is_cleared else mention.clauses)
    for row in allergy_words(site):
        if not row.drugs or mention.drugs <= row.drugs:
            words = row.pattern.sub(" ", words)
    return words.split()


def _own_reaction(mention: _Mention, unread: list[str], site: Site) -> Reaction | None:
    clauses = mention.clauses
    is_allergic = _says(clauses, site, "severe", "reaction")
    is_mild = _says(clauses, site, "intolerance") and not _says(clauses, site, "other")
    if not (is_allergic or is_mild):
        return None
    is_intolerance = not is_allergic and not unread
    return mention.reaction(", ".join(clauses), _says(clauses, site, "severe"), is_intolerance)
