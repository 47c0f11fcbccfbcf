"""The drugs that are offered, and what is known of any drug that may be running."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Literal

from febris.display.prose import quoted
from febris.errors import InputError
from febris.events.vocabulary.drugs import antibiotics, antibiotics_in
from febris.io.typed import Amount
from febris.sepsis.forecaster import Regimen
from febris.sepsis.microbiology.drug_cells import DrugCode, DrugCodes, DrugsOrClasses
from febris.sepsis.microbiology.organisms import Focus, OrganismKey
from febris.sepsis.microbiology.policy import Policy
from febris.site import SHIPPED, Site


@dataclass(frozen=True)
class DrugDetails:
    drug: DrugCode
    toxicity: Amount  # a rank
    breadth: Amount  # how many of 16 kinds of bacteria it covers
    preference: Amount | None = None  # Of drugs that serve equally well, the lowest is chosen.
    offered: bool = True
    paper: bool = False
    targeted_only: bool = False  # not for routine empirical cover
    aware: Literal["access", "watch", "reserve"] | None = None
    absorbed: bool = False  # whether it treats more than the gut when given orally
    avoid_in_kidney_injury: bool = False
    alone_only_for: OrganismKey = ""  # Empty if it may be given alone.
    source: str = ""

    @property
    def is_reserve(self) -> bool:
        return self.aware == "reserve"


@dataclass(frozen=True)
class Shortfall:
    """A site that some drugs reach poorly or not at all."""

    rule: str
    drugs: DrugsOrClasses
    sites: frozenset[Literal[Focus, "blood"]]
    reach: Literal["no", "poor", "yes"]
    route: Literal["systemic", "enteral"] | None = None
    note: str = ""
    source: str = ""

    @property
    def is_total(self) -> bool:
        return self.reach == "no"


@dataclass(frozen=True)
class Pair:
    rule: str
    first: DrugsOrClasses
    second: DrugsOrClasses
    effect: Literal["exclude", "warn", "none"]
    unless: DrugCodes = ()
    note: str = ""
    source: str = ""

    def holds(self, one: str, other: str) -> bool:
        is_named = any(
            a in self.first and b in self.second for a, b in ((one, other), (other, one))
        )
        return is_named and one not in self.unless and other not in self.unless


_NOT_ABSORBED = Shortfall(
    "not_absorbed",
    frozenset(),
    frozenset(),
    "no",
    note="By mouth it is not absorbed, and treats only the gut.",
    source="estimate",
)


@dataclass(frozen=True, eq=False)
class Formulary:
    site: Site
    details: Mapping[str, DrugDetails]  # of every antimicrobial, offered or not
    labels: Mapping[str, str]
    offered: tuple[str, ...]
    added: tuple[str, ...]  # the offered drugs, beyond the paper's, that the site's file names
    shortfalls: Sequence[Shortfall]
    pairs: Sequence[Pair]

    @staticmethod
    @lru_cache(maxsize=16)
    def of(site: Site = SHIPPED) -> "Formulary":
        # To name a drug in the site's file is to offer it, unless the row says otherwise.
        named = [row["drug"] for row in site.as_tables().get("formulary", [])]
        offering = SHIPPED.changed({"formulary": [{"drug": d, "offered": True} for d in named]})
        rows = offering.overlaid(site).table("formulary", DrugDetails)
        details = {row.drug: row for row in rows}
        offered = tuple(row.drug for row in rows if row.offered)
        if not offered:
            raise InputError(f"{site.origin}: [[formulary]] must offer at least one drug.")
        for drug in antibiotics(site):
            if drug not in details:
                details[drug] = _like_its_class(drug, rows, site)
        added = tuple(drug for drug in offered if drug in named and not details[drug].paper)
        shortfalls, pairs = site.table("reach", Shortfall), site.table("pairs", Pair)
        labels = {code: drug.label for code, drug in antibiotics(site).items()}
        return Formulary(site, details, labels, offered, added, shortfalls, pairs)

    @lru_cache(maxsize=16)  # noqa: B019  (A formulary lasts as long as its site.)
    def _offering(self, names: tuple[str, ...]) -> "Formulary":
        chosen = {self.code_of(name) for name in names}
        if not chosen:
            raise InputError("Name at least one drug.")
        return replace(self, offered=self.in_order(chosen))

    def offering(self, names: Iterable[str]) -> "Formulary":
        """This formulary held to some drugs, by their codes, names or brands."""
        return self._offering(tuple(names))

    def code_of(self, name: str) -> str:
        codes = [name] if name in self.details else antibiotics_in(name, self.site)
        if len(codes) != 1:
            raise InputError(
                f"{quoted(name)} is not one antimicrobial that febris knows. "
                f"Those offered are {', '.join(self.offered)}."
            )
        return codes[0]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {drug: place for place, drug in enumerate(self.details)}

    def in_order(self, drugs: Iterable[str]) -> Regimen:
        """Each drug once, in the table's order."""
        return tuple(sorted(set(drugs), key=self._places.__getitem__))

    @cached_property
    def paper(self) -> tuple[str, ...]:
        """Those of the paper's drugs that are offered."""
        return tuple(drug for drug in self.offered if self.details[drug].paper)

    @property
    def regimens(self) -> tuple[Regimen, ...]:
        """The paper's: each of its drugs, then each pair."""
        return (*combinations(self.paper, 1), *combinations(self.paper, 2))

    def breadth(self, drugs: Iterable[str]) -> float:
        return sum(self.details[drug].breadth for drug in drugs)

    def preference(self, drug: str) -> float:
        """A drug that has none comes after those that do, the less toxic and narrower first."""
        row = self.details[drug]
        return 100 * row.toxicity + row.breadth if row.preference is None else row.preference

    @cached_property
    def nephrotoxic(self) -> frozenset[str]:
        return frozenset(drug for drug, row in self.details.items() if row.avoid_in_kidney_injury)

    @cached_property
    def restricted(self) -> frozenset[str]:
        """The drugs that stewardship spares: the Reserve ones, and those that the policy adds."""
        reserve = (drug for drug, row in self.details.items() if row.is_reserve)
        return Policy.of(self.site).restricted_drugs.union(reserve)

    @cached_property
    def _shortfalls_by_drug(self) -> dict[tuple[str, str], list[Shortfall]]:
        """For each drug and site, the worst first. A row that says `yes` undoes those above it."""
        found: dict[tuple[str, str], list[Shortfall]] = {}
        for row in self.shortfalls:
            for key in ((drug, site) for drug in row.drugs for site in row.sites):
                rows = [] if row.reach == "yes" else [*found.get(key, ()), row]
                found[key] = sorted(rows, key=lambda one: not one.is_total)
        return found

    def shortfall(
        self, drug: str, source: str | None, route: str | None = None
    ) -> Shortfall | None:
        """Why a drug falls short at a source of infection, or in `blood`, if it does."""
        route = route or "systemic"
        if route == "enteral" and not self.details[drug].absorbed:
            return _NOT_ABSORBED
        rows = self._shortfalls_by_drug.get((drug, source or "unknown"), ())
        return next((row for row in rows if row.route in (None, route)), None)

    def reaches(self, drug: str, source: str | None, route: str | None = None) -> bool:
        shortfall = self.shortfall(drug, source, route)
        return shortfall is None or not shortfall.is_total

    @lru_cache(maxsize=16384)  # noqa: B019
    def _rules_of(self, pair: frozenset[str]) -> list[Pair]:
        return [row for row in self.pairs if row.effect != "none" and row.holds(*pair)]

    @lru_cache(maxsize=4096)  # noqa: B019
    def pair_rules(self, drugs: Regimen) -> list[tuple[frozenset[str], Pair]]:
        """Each two of these drugs with a rule that holds for them."""
        pairs = map(frozenset, combinations(drugs, 2))
        return [(pair, row) for pair in pairs for row in self._rules_of(pair)]

    @lru_cache(maxsize=4096)  # noqa: B019
    def clashes(self, pair: frozenset[str]) -> bool:
        """Whether two drugs are never given together."""
        return len(pair) == 2 and any(row.effect == "exclude" for row in self._rules_of(pair))

    def label(self, drug: str) -> str:
        return self.labels[drug]

    def name(self, drugs: Sequence[str], *, capital: bool = True) -> str:
        """Such as "Vancomycin + ceftriaxone"."""
        name = " + ".join(self.labels[drug][:1].lower() + self.labels[drug][1:] for drug in drugs)
        return name[:1].upper() + name[1:] if capital else name


def _like_its_class(drug: str, rows: Sequence[DrugDetails], site: Site) -> DrugDetails:
    """A drug with no row is taken to be as toxic and as broad as the worst of its class."""
    known = antibiotics(site)
    kin = [row for row in rows if known[row.drug].drug_class == known[drug].drug_class] or rows
    return DrugDetails(
        drug,
        toxicity=max(row.toxicity for row in kin),
        breadth=max(row.breadth for row in kin),
        offered=False,
        absorbed=all(row.absorbed for row in kin),
        avoid_in_kidney_injury=all(row.avoid_in_kidney_injury for row in kin),
        source="estimate, from its class",
    )
