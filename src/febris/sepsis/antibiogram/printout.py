"""The cumulative antibiogram and the cover by syndrome, as a stewardship committee prints them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from markupsafe import Markup

from febris.display.pages import page_file, render
from febris.display.prose import capital
from febris.events.vocabulary.drugs import antibiotics
from febris.sepsis.antibiogram.activity import expected_activity, never_works
from febris.sepsis.antibiogram.background import setting_of
from febris.sepsis.antibiogram.pathogens import wilson
from febris.sepsis.antibiogram.patient_cover import SOURCE_WORDS, Antibiogram, PrintedRegimen
from febris.sepsis.antibiogram.published import published_rates
from febris.sepsis.antibiogram.rates import OrganismRates, set_aside_words
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.formulary.spectrum import verdict
from febris.sepsis.microbiology.organisms import Organism, organisms
from febris.sepsis.microbiology.resistance import Traits
from febris.site import SHIPPED, Site

ANTIBIOGRAM_PAGE = page_file("a printed antibiogram", "Antibiogram", is_private=False)
FEW = 30  # Laboratories flag a rate that rests on fewer isolates.
_ROUTINE = 0.8  # the share of isolates tested, under which a drug counts as selectively tested
_SURE = 0.95
_MOST_PATHOGENS = 5
_MOST_COLUMNS = 14  # that fit across a sheet at 8 pt
_STAINS = {"gram_negative": "Gram-negative", "gram_positive": "Gram-positive", None: "Other"}
_FACTORS = {
    "onset:hospital": "hospital onset",
    "hospital_days": "days in hospital",
    "antibiotics": "recent antibiotics",
    "return": "earlier cultures",
    "screen_positive": "positive screens",
    "screen_negative": "negative screens",
}


class RateCell(NamedTuple):
    share: float
    low: float
    high: float
    tested: int = 0  # none for a published rate
    of_tested: float | None = None  # given only where `share` is an estimate for all isolates
    is_cover: bool = True


class OrganismRow(NamedTuple):
    label: str
    patients: int
    cells: list[RateCell | str]  # "R" where resistance is intrinsic, "" where it is not tested


class SyndromeColumn(NamedTuple):
    source: str
    onset: str
    infections: int
    cover: dict[str, RateCell]
    pathogens: list[tuple[str, float]]
    polymicrobial: float


def antibiogram_body(antibiogram: Antibiogram, site: Site = SHIPPED) -> Markup:
    """The page's content with its own styles, for a page that extends `base.html`."""
    return Markup(render("antibiogram_body.html", **_context(antibiogram, site)))


def antibiogram_page(antibiogram: Antibiogram, site: Site = SHIPPED) -> str:
    return render("antibiogram_page.html", body=antibiogram_body(antibiogram, site))


def regimen_label(regimen: str, site: Site) -> str:
    drugs = antibiotics(site)
    labels = (drugs[code].label.lower() if code in drugs else code for code in regimen.split("+"))
    return capital(" + ".join(labels))


def syndrome_columns(antibiogram: Antibiogram, site: Site) -> Iterator[SyndromeColumn]:
    """Those that the site has seen, or all that are published."""
    rates = antibiogram.rates
    for key, syndrome in rates.syndromes.items():
        source, _, onset = key.partition(", ")
        cover = syndrome.cover
        if not rates.learned_from and onset != "unknown":
            background = setting_of(source, onset == "hospital", None)
            cover = antibiogram.average_cover([background], 0, site)
        if cover:
            ranked = sorted(syndrome.pathogens.items(), key=lambda pair: -pair[1])
            yield SyndromeColumn(
                capital(SOURCE_WORDS.get(source, source)),
                onset,
                syndrome.infections,
                {
                    regimen_label(drugs, site): RateCell(
                        *each, is_cover=_reaches(drugs, source, site)
                    )
                    for drugs, each in cover.items()
                },
                [(rates.organisms[k].label, share) for k, share in ranked[:_MOST_PATHOGENS]],
                syndrome.polymicrobial,
            )


def _reaches(regimen: str, source: str, site: Site) -> bool:
    formulary = Formulary.of(site)
    known = (drug for drug in regimen.split("+") if drug in formulary.details)
    return all(formulary.reaches(drug, source) for drug in known)


def _context(antibiogram: Antibiogram, site: Site) -> dict[str, Any]:
    rates = antibiogram.rates
    learned = {
        words: rates.factors[k].patients for k, words in _FACTORS.items() if k in rates.factors
    }
    return {
        "origin": rates.learned_from,
        "set_aside": set_aside_words(rates.learned_from.set_aside if rates.learned_from else {}),
        "tables": list(_cumulative_tables(antibiogram, site)),
        "syndromes": list(syndrome_columns(antibiogram, site)),
        "learned": {words: patients for words, patients in learned.items() if patients},
        "unlearned": [words for words, patients in learned.items() if not patients],
        "few": FEW,
    }


def _cumulative_tables(
    antibiogram: Antibiogram, site: Site
) -> Iterator[tuple[str, list[str], list[OrganismRow]]]:
    """Each with its title, its drugs' labels and its rows. A wide one is cut to fit a sheet."""
    rates, drugs, known = antibiogram.rates, antibiotics(site), organisms(site)
    published = {} if rates.learned_from else _published_cells(site)
    order = [row["code"] for row in site.rows("antibiotics")]
    for stain, title in _STAINS.items():
        own = {
            key: one
            for key, one in sorted(rates.organisms.items(), key=lambda pair: -pair[1].patients)
            if (one.cumulative or published) and _stain(known.get(key)) == stain
        }
        tested = {code for one in own.values() for code in one.cumulative}
        tested |= {code for key, code in published if key in own and published[key, code] != "R"}
        columns = [code for code in order if code in tested]
        sheets = -(-len(columns) // _MOST_COLUMNS)
        for sheet in range(sheets):
            part = columns[sheet * len(columns) // sheets : (sheet + 1) * len(columns) // sheets]
            rows = [
                OrganismRow(
                    one.label,
                    one.patients,
                    [published.get((key, d)) or _cell(one, known.get(key), d, site) for d in part],
                )
                for key, one in own.items()
            ]
            yield title, [drugs[code].label for code in part], rows


def _published_cells(site: Site) -> dict[tuple[str, str], RateCell | str]:
    """By organism, for each drug of the printed regimens."""
    strains, cells = published_rates(site)[1], dict[tuple[str, str], RateCell | str]()
    for drug in {d for row in site.table("printed_regimens", PrintedRegimen) for d in row.drugs}:
        shares = strains.by_organism(strains.share * strains.activity(drug))
        for key, organism, share in zip(strains.keys, strains.known, shares, strict=True):
            by_rule = expected_activity(verdict(Traits(organism), drug, site))
            if never_works(organism, drug, site):
                cells[key, drug] = "R"
            elif by_rule > _SURE or abs(share - by_rule) > 0.001:  # else a mere "maybe"
                cells[key, drug] = RateCell(float(share), 0, 1)
    return cells


def _stain(organism: Organism | None) -> str | None:
    return next((stain for stain in _STAINS if stain and organism and organism.is_a(stain)), None)


def _cell(rates: OrganismRates, organism: Organism | None, drug: str, site: Site) -> RateCell | str:
    counts, is_useless = rates.cumulative.get(drug), never_works(organism, drug, site)
    if not counts or not counts.tested or (is_useless and 2 * counts.susceptible < counts.tested):
        return "R" if is_useless else ""
    share = counts.susceptible / counts.tested
    if is_useless:
        return RateCell(*wilson(share, counts.tested), counts.tested, is_cover=False)
    if counts.tested < _ROUTINE * max(one.tested for one in rates.cumulative.values()):
        return RateCell(counts.estimate, 0, 1, counts.tested, share)
    return RateCell(*wilson(share, counts.tested), counts.tested)
