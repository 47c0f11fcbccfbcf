"""The cells of a culture and of its susceptibility results. The advice reads a report's words."""

import re

from febris.display.prose import quoted
from febris.events.checking.cells import Unreadable, cleaned, trimmed
from febris.events.checking.content import Content, Habits, Meaning, joined, left_out, not_read
from febris.events.checking.numbers import COMPARATORS
from febris.events.schema import Kind
from febris.events.vocabulary.text_values import leftover, spaced, word_for, words
from febris.site import Site
from febris.text.results import Result, is_gene_test, names_organism, result_of

# A pair's second concentration is its inhibitor's, as in 16/4.
_MIC = re.compile(
    r"(?:mic\W*?)?(?P<sign>[<>]=?|[≤≥=])?\s*(?P<number>\d*[.,]?\d+)(?:\s*/\s*[\d.,]+)?"
    r"(?:\s*(?:mg/l|(?:mc|[uµμ])g/ml|mm)\b)?",
    re.IGNORECASE,
)
# Longer phrases come first, since "not susceptible" and "dose dependent" hold "susceptible".
_READ_FIRST = ("P", "SDD", "I", "R", "S")
_WORST_FIRST = ("R", "I", "SDD", "S", "P")


def culture(content: Content, specimen: str | None, habits: Habits) -> Meaning:
    site, value = habits.site, content.value
    if cleaned(content.drug) and word_for("susceptibility", value, site):
        return susceptibility(content, habits)
    if trimmed(content.text_value or "").lower() == "n/a":  # Of a panel's gene, it is an answer.
        value = "not applicable"
    text = joined(value, content.remarks if leftover(content.remarks, site, "flag") else None)
    is_denied = result_of(value, site) is Result.NEGATIVE and not value.startswith("<")
    result = "no growth" if is_denied else word_for("culture", text, site) or text or None
    return Meaning("culture", Kind.MICROBIOLOGY, result, named_specimen=specimen)


def panel_target(code: str, content: Content, site: Site) -> Meaning | None:
    """A row whose code is the gene or the organism that a rapid test seeks, with its answer."""
    is_gene = content.text_value and is_gene_test(code, site)
    if not (is_gene or (content.fluid and names_organism(code, site))):
        return None
    result = result_of(content.value, site)
    if result in (Result.POSITIVE, Result.NEGATIVE):
        answer = "detected" if result is Result.POSITIVE else "not detected"
        return Meaning("culture", Kind.MICROBIOLOGY, f"{code} {answer}")
    is_open = not content.value or result in (Result.NOT_DONE, Result.PENDING)
    return left_out("gene not tested") if is_gene and is_open else None


def susceptibility(content: Content, habits: Habits) -> Meaning:
    """A verdict on one drug, with or without its MIC: `R*`, `S-DD`, `<=0.25 S`."""
    if not cleaned(content.drug):
        raise Unreadable("names no drug. Fill in the column antibiotic.")
    value = content.value
    mic = _MIC.search(value)
    rest = re.sub(r"^\s*\++\s*$", "positive", _MIC.sub(" ", value))
    # Some analysers give the mechanism in the place of the R.
    rest = re.sub(r"(?i)^\s*(esbl|blac|hlr)\s*$", "resistant", rest)
    verdicts, rest = _verdicts(rest, habits)
    remarked, other = _verdicts(content.remarks, habits)
    # A remark counts as a verdict where it is nothing else, or speaks of resistance.
    verdicts |= remarked & {"R"} if other else remarked
    verdict = next((word for word in _WORST_FIRST if word in verdicts), "P")
    if rest and verdict != "R":
        written = quoted(joined(value, content.remarks))
        return not_read(f"susceptibility {written} is not just S, I, SDD or R.")
    meaning = Meaning("susceptibility", Kind.MICROBIOLOGY, verdict)
    if content.has_plain_number:
        return meaning._replace(scale=1.0, comparator=COMPARATORS.get(content.comparator or ""))
    if mic is None:
        return meaning
    number = float(mic["number"].replace(",", "."))
    return meaning._replace(number=number, comparator=COMPARATORS.get(mic["sign"]))


def _verdicts(text: str, habits: Habits) -> tuple[set[str], str]:
    """The verdicts in a text, and the words that are left."""
    forms, found = words("susceptibility", habits.site), set()
    rest = re.sub(r"\bnot detected\b", "negative", spaced(text))
    for word in _READ_FIRST:
        rest, count = forms[word].subn(" ", rest)
        found |= {word} if count else set()
    return found, leftover(rest, habits.site, "method")
