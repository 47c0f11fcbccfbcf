"""The established treatment of each pathogen, where trials or guidelines have settled one."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Annotated, NamedTuple

from febris.io.typed import Unwanted, listed
from febris.sepsis.formulary.spectrum import leaves_uncovered, verdict
from febris.sepsis.microbiology.drug_cells import DrugsOrClasses, drugs_by_name
from febris.sepsis.microbiology.organisms import Focus, OrganismKeys
from febris.sepsis.microbiology.resistance import Traits, inferences
from febris.sepsis.patient.fact_names import Conditional
from febris.site import Site

_SHOWN = 3  # the sureness of a drug that tested susceptible


class Treatment(NamedTuple):
    drugs: tuple[str, ...]
    rank: int  # 0 is best, and equal ranks are equally good
    place: int  # in its cell; the members of a group share one


def _ranked(cell: str, site: Site) -> tuple[Treatment, ...]:
    """From "a;b > c+d": a or b, and failing those c with d. A group stands for any one member."""
    names = drugs_by_name(site)
    entries = [(rank, one) for rank, equals in enumerate(cell.split(">")) for one in listed(equals)]
    try:
        return tuple(
            Treatment(drugs, rank, place)
            for place, (rank, regimen) in enumerate(entries)
            for drugs in product(*(sorted(names[name.strip()]) for name in regimen.split("+")))
        )
    except KeyError:
        raise Unwanted("drugs or groups, joined by '+', ';' and '>'") from None


@dataclass(frozen=True)
class TreatmentRow(Conditional):
    rule: str
    organisms: OrganismKeys
    regimens: Annotated[tuple[Treatment, ...], _ranked] = ()
    given: frozenset[str] = frozenset()
    sources: tuple[Focus, ...] = ()
    before_antibiogram: bool = False
    only_these: bool = False  # Any other regimen is in doubt, however the isolate tested.
    despite: DrugsOrClasses = frozenset()  # These stay in a combination, though it resists them.
    specialist: bool = False  # It is rare or grave: call for help, and stop nothing.
    note: str = ""
    source: str = ""


def treatment_rows(site: Site) -> list[TreatmentRow]:
    return site.table("drugs_of_choice", TreatmentRow)


@lru_cache(maxsize=16)
def _facts_in_use(site: Site) -> frozenset[str]:
    return frozenset(name for row in treatment_rows(site) for name in row.when | row.unless)


def facts_that_matter(facts: Iterable[str], site: Site) -> frozenset[str]:
    return _facts_in_use(site).intersection(facts)


@lru_cache(maxsize=4096)
def treatment_row(traits: Traits, site: Site, facts: frozenset[str]) -> TreatmentRow | None:
    """The last row that fits, so that a rare organism's own row hides that of its group."""
    organism, held = traits.organism, inferences(traits, site)
    for row in reversed(treatment_rows(site)):
        if (
            organism
            and any(map(organism.is_a, row.organisms))
            and (not row.sources or traits.is_at(row.sources))
            and (not row.given or not row.given.isdisjoint(held))
            and row.holds(facts)
        ):
            return row
    return None


@lru_cache(maxsize=4096)
def drugs_of_choice(
    traits: Traits, source: str | None, site: Site, facts: frozenset[str] = frozenset()
) -> tuple[Treatment, ...]:
    """Its row's regimens, best first, less those that this isolate resists."""
    traits = traits.at(source)
    row = treatment_row(traits, site, facts)
    return (
        tuple(one for one in row.regimens if _serves(one.drugs, traits, row, site)) if row else ()
    )


def _serves(drugs: tuple[str, ...], traits: Traits, row: TreatmentRow, site: Site) -> bool:
    verdicts = [found for drug in drugs if (found := verdict(traits, drug, site))]
    resisted = {one.drug for one in verdicts if one.is_acquired and not one.partners}
    resisted |= {drug for drug, result in traits.results if result == "R" and row.only_these}
    if resisted.intersection(drugs) - (row.despite if len(drugs) > 1 else frozenset()):
        return False
    if leaves_uncovered(verdicts) and not row.only_these:
        return False
    if row.before_antibiogram:
        return all(one.rule != "intermediate" for one in verdicts)
    return any(one.sureness == _SHOWN for one in verdicts)
