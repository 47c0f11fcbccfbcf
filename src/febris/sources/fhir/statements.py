"""The part that one Observation plays in a laboratory's tree. Its words pass on as written."""

import re
from enum import Enum, auto
from typing import NamedTuple

from febris.events.vocabulary.drugs import antibiotic_code
from febris.events.vocabulary.text_values import word_for
from febris.sources.fhir.links import Links, Row, prefixed
from febris.sources.fhir.resources import Observation
from febris.text.results import Result, names_gene, names_organism, result_of

_CULTURE = re.compile(
    r"(?i)culture|\bcult\b|\bb?cx\b|^c (blood|urine|sputum|wound|csf|resp)"
    r"|(bacteri|fung|organism).* identifi|^(micro)?organism|^isolate"
)
_STAIN = re.compile(r"(?i)gram st|smear|microscop|stain")
_SUSCEPTIBILITY = re.compile(r"(?i)suscept|sensitiv|antibiogram|\b(mic|kb|e.?test|dis[ck])\b")
_LEVEL = re.compile(r"(?i)trough|peak|level|lvl|random|serum|plasma|/volume|\btr\b")
_NO_MICROBIOLOGY = re.compile(
    r"(?i)\b(ab|ig[gma]|antibod\w+|serolog\w+|titer|viral load|vaccin\w+|hepatitis|hiv|papilloma\w*"
    r"|ua|urinalysis|urine sediment)\b"
)
_WORTH_RULING_OUT = re.compile(r"(?i)mrsa|\bvre\b|aureus|resistant|difficile|legionella")
_OF_THE_SPECIMEN = re.compile(r"(?i)specimen (source|type|desc)|^(source|specimen|site)$")
_METHOD = re.compile(r"\s*\[[^\]]*\]| (?:DNA|RNA|rRNA|PCR)\b| (?:by|in) .*?(?= for |$)| Panel$")


class Detail(Enum):
    SUSCEPTIBILITY = auto()
    REMARK = auto()  # on resistance
    SPECIMEN = auto()
    OTHER_TARGET = auto()  # of a panel, that was not found and rules nothing out


class Statement(NamedTuple):
    says: Result | Detail = Result.NOTHING
    text: str = ""  # for a susceptibility, the drug or the gene
    result: Row | None = None


def names_culture(observation: Observation, links: Links) -> bool:
    if observation.code.is_from("microbiology-test"):
        return True
    names = links.names(observation.code) or [c.code for c in observation.code.coding]
    is_named = any(_CULTURE.search(re.sub(r"(?i)positive blood culture", "", n)) for n in names)
    return is_named and not observation.code.is_from("microbiology-organism")


def is_filed_as_microbiology(observation: Observation, links: Links) -> bool:
    return any(
        kind.has("MB", "MCB", "MYC", "18725-2") or "micro" in links.name(kind).lower()
        for kind in observation.category
    )


def is_test(observation: Observation, links: Links) -> bool:
    return names_culture(observation, links) or is_filed_as_microbiology(observation, links)


def _text(observation: Observation, links: Links) -> str:
    concept = observation.value_codeable_concept
    known = links.known_name(concept)
    # The code of a verdict decides, whatever its display says.
    if known and not names_organism(known, links.site):
        return known
    written = links.words(concept) if concept else observation.value_string.strip()
    flags = {"True": "positive", "False": "negative", "POS": "positive", "DET": "detected"}
    flags |= {"NEG": "negative", "ND": "not detected"}
    codes = (coding.code for concept in observation.interpretation for coding in concept.coding)
    stated = (flags.get(code) for code in (str(observation.value_boolean), *codes))
    return written or next(filter(None, stated), observation.data_absent_reason.text)


def statement_of(observation: Observation, is_in_culture: bool, links: Links) -> Statement:
    site, text = links.site, _text(observation, links)
    names, result = links.names(observation.code), result_of(text, site)
    if observation.code.is_from("microbiology-organism"):
        return _mimic_organism(names[0] if names else "")
    if observation.code.is_from("microbiology-test"):
        return _mimic_test(" ".join(names), text, result)
    if any(map(_NO_MICROBIOLOGY.search, names)):
        return Statement()
    is_culture, is_stain = names_culture(observation, links), any(map(_STAIN.search, names))
    sought = "" if is_stain else next((n for n in names if names_organism(n, site)), "")
    is_about_a_drug = not (sought or is_culture) or any(map(_SUSCEPTIBILITY.search, names))
    if is_about_a_drug and (tested := _tested(observation, text, is_in_culture, links)):
        return tested
    is_isolate = result is Result.NOTHING and is_in_culture and not is_culture
    is_isolate &= not observation.data_absent_reason
    if sought and (result in (Result.POSITIVE, Result.NEGATIVE) or is_isolate):
        return _targeted(sought, result is not Result.NEGATIVE, is_culture)
    codings = observation.value_codeable_concept.coding
    is_coded = any(coding.display.endswith("(organism)") for coding in codings)
    is_of_laboratory = is_in_culture or not observation.category
    is_of_laboratory |= any(kind.has("laboratory", "LAB") for kind in observation.category)
    if is_culture or (is_of_laboratory and (is_coded or names_organism(text, site))):
        return Statement(result, text)
    if not is_in_culture:
        return Statement()
    if any(map(_OF_THE_SPECIMEN.search, names)):
        return Statement(Detail.SPECIMEN, text)
    if links.meaning("resistance", text):
        return Statement(Detail.REMARK, text)
    is_growth = re.match(r"(?i)no growth", text) or (result is Result.POSITIVE and not is_stain)
    return Statement(result, text) if is_growth else Statement()


def _tested(test: Observation, text: str, is_in_culture: bool, links: Links) -> Statement | None:
    site, quantity, names = links.site, test.value_quantity, links.names(test.code)
    gene = next((name for name in names if names_gene(name, site)), None)
    answer = re.sub(r"^[^:]{1,40}: *|(?<=ive|ted)[ .,;(-].*", "", text)
    if gene and (result := result_of(answer, site)) in (Result.POSITIVE, Result.NEGATIVE):
        if result is Result.NEGATIVE and re.search(r"(?i)d.?test|inducible", gene):
            return Statement()  # The drug's own result stands.
        outcome: Row = {"text_value": "R" if result is Result.POSITIVE else "S"}
        return Statement(Detail.SUSCEPTIBILITY, _METHOD.sub("", gene), outcome)
    concepts = (*test.interpretation, test.value_codeable_concept)
    written = [links.known_name(concept) for concept in concepts]
    written += [prefixed(c).lstrip(":") for concept in concepts for c in concept.coding]
    written += [*map(links.name, concepts), text, re.sub(r"^[<>=≤≥\d.,/ ]+", "", text)]
    graded = (w for w in written if result_of(w, site) not in (Result.POSITIVE, Result.NEGATIVE))
    words = (word_for("susceptibility", "I" if w == "IND" else w, site) for w in graded)
    word = next(filter(None, words), None)
    drug = next((name for name in reversed(names) if antibiotic_code(name, site)), None)
    is_called_so = any(map(_SUSCEPTIBILITY.search, names))
    if any(map(_LEVEL.search, names)) and not is_called_so:
        return None
    has_value = bool(text) or quantity.value is not None
    is_result = word and word != "P" and (drug or gene or is_called_so or is_in_culture)
    if not (is_result or (drug and not gene and has_value and (is_called_so or is_in_culture))):
        return None
    cells: Row = {"text_value": word or text or None}
    if not word and quantity.value is not None:
        cells |= {"numeric_value": quantity.value, "comparator": quantity.comparator or None}
    name = drug or gene or links.name(test.code)
    return Statement(Detail.SUSCEPTIBILITY, _METHOD.sub("", name), cells)


def _targeted(test: str, is_found: bool, is_culture: bool) -> Statement:
    """A test for one organism, such as "Pseudomonas aeruginosa DNA [Presence] in Blood"."""
    organism = re.sub(r" Ag\b", " antigen", _METHOD.sub("", test))
    if is_found:
        return Statement(Result.FINDING, organism)
    is_told = is_culture or _WORTH_RULING_OUT.search(test)
    return Statement(Result.DENIAL if is_told else Detail.OTHER_TARGET, f"{organism} not detected")


def _mimic_organism(name: str) -> Statement:
    said = {"CANCELLED": Result.NOT_DONE, "POSITIVE": Result.POSITIVE, "NEGATIVE": Result.NOTHING}
    return Statement(said[name], name.lower()) if name in said else Statement(Result.FINDING, name)


def _mimic_test(name: str, comment: str, result: Result) -> Statement:
    """MIMIC-IV's values are comments, and a test with no organism under it is negative."""
    if "Bottle Gram Stain" in name and comment:
        return Statement(Result.FINDING, comment.partition(".")[0])
    if result is Result.NOT_DONE:
        return Statement(result, "cancelled")
    return Statement(Detail.OTHER_TARGET if _STAIN.search(name) else Result.NEGATIVE)
