"""The few words that some text cells may hold, and the other ways of writing them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from febris.io.typed import compiled
from febris.site import SHIPPED, Site

_FULL_WIDTH = {0xFEE0 + plain: plain for plain in range(ord("!"), ord("~") + 1)}
_SUBJECT = re.compile(
    r"^((dose|order|drug|med|medication|infusion|pump|sample|specimen|test|patient|pt|family|was|is"
    r"|mar|auto|automatically|temporarily) (?!history|hx))+"
)
_REASON = re.compile(
    r"$| (by|per|due to|because|for|as|sample|specimen|dose|entry|pending|until|while|awaiting)\b"
)


# Compiling every shipped pattern at once would cost each command 20 ms, so these stay text.
PatternText = Annotated[str, lambda cell, site: compiled(cell).pattern if site.changes else cell]


@dataclass(frozen=True)
class Spelling:
    word: str
    field: str
    pattern: PatternText


@lru_cache
def spellings(site: Site) -> Mapping[str, Spelling]:
    return {row.word: row for row in site.table("words", Spelling)}


@lru_cache(maxsize=512)
def form_of(word: str, site: Site) -> re.Pattern[str]:
    """Finds the ways of writing a word in `spaced` text."""
    return re.compile(rf"\b(?:{spellings(site)[word].pattern})\b")


@lru_cache(maxsize=512)
def words(field: str, site: Site) -> Mapping[str, re.Pattern[str]]:
    rows = spellings(site).values()
    return {row.word: form_of(row.word, site) for row in rows if row.field == field}


def narrow(text: str) -> str:
    """With the full-width letters and digits of East Asian keyboards as plain ones."""
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def spaced(text: str) -> str:
    return re.sub(r"[\s_.-]+", " ", narrow(text).lower()).strip()


def word_for(field: str, text: str, site: Site) -> str | None:
    written = spaced(text)
    return next(
        (word for word, form in words(field, site).items() if form.fullmatch(written)), None
    )


def mentions(word: str, text: str | None, site: Site) -> bool:
    return bool(text and form_of(word, site).search(spaced(text)))


def states(word: str, text: str | None, site: Site) -> bool:
    """Whether the text, or a whole phrase of it, is this word."""
    return any(form_of(word, site).fullmatch(phrase) for phrase in _phrases(text))


def reports(word: str, text: str | None, site: Site) -> bool:
    """Whether a phrase says that this has happened, as "dose held by doctor" does.

    "Hold if the level is high" and "the last sample was clotted" only mention it.
    """
    for phrase in _phrases(text):
        phrase = _SUBJECT.sub("", phrase)
        if (said := form_of(word, site).match(phrase)) and _REASON.match(phrase, said.end()):
            return True
    return False


def _phrases(text: str | None) -> list[str]:
    return [spaced(phrase) for phrase in re.split(r"[;,:()]| [-–] |\. ", text)] if text else []


def leftover(text: str, site: Site, *known: str) -> str:
    """What remains of a text without these words, and without punctuation but `%`."""
    rest = spaced(text)
    for word in known:
        rest = form_of(word, site).sub(" ", rest)
    return " ".join(re.findall(r"\w+|%", rest))


def route_in_name(name: str, site: Site) -> str | None:
    """The route that a product's name tells. Its short words, such as "as", are no routes."""
    return route_of(re.sub(r"(?i)\b(?!iv|im|po)[a-z]{1,2}\b|(?<=oral )drops", " ", name), site)


def route_of(text: str, site: Site = SHIPPED) -> str | None:
    """`local`, `enteral` or `systemic`: the first of these that any word of the text speaks of."""
    written = spaced(text)
    if re.fullmatch(r"iv ?(/|or) ?(po|oral)|(po|oral) ?(/|or) ?iv", written):
        return "systemic"
    return next((word for word, form in words("route", site).items() if form.search(written)), None)
