"""An antibiogram, and one patient's chance of cover by it, as sharp as the reports allow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property, lru_cache, reduce
from math import prod
from pathlib import Path

import numpy as np

from febris.display.prose import counted, listing
from febris.errors import InputError
from febris.events.record import Record
from febris.sepsis.antibiogram.activity import Vector
from febris.sepsis.antibiogram.background import Background, Cause, background_of
from febris.sepsis.antibiogram.pathogens import (
    CoverChance,
    InfectionMixture,
    PathogenDistribution,
    Regimens,
    with_interval,
)
from febris.sepsis.antibiogram.published import published_rates
from febris.sepsis.antibiogram.rates import (
    RATES_FILE,
    Rates,
    parsed_rates,
    rates_json,
    sampled_key,
    syndrome_key,
)
from febris.sepsis.antibiogram.strains import RiskModel, Strains
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.microbiology.drug_cells import DrugCodes
from febris.sepsis.microbiology.organisms import Role
from febris.sepsis.microbiology.resistance import Traits, resistance_markers
from febris.sepsis.patient.history import Snapshot
from febris.sepsis.patient.infection import Infection, infection_of
from febris.site import SHIPPED, Site

SOURCE_WORDS = {
    **{"lung": "lung infection", "urine": "urinary infection", "abdomen": "abdominal infection"},
    **{"skin": "skin and soft-tissue infection", "cns": "central nervous system infection"},
    **{"line": "line infection", "heart": "endocarditis", "bone": "bone and joint infection"},
    "unknown": "infection of unknown source",
}
_ANOTHER_STRAIN = 0.1  # the chance that an untested isolate is not one that was tested
# Log odds by which any such model is off, however many infections it has seen.
_MISFIT, _HISTORY_MISFIT = 0.08, 0.14
_NOTABLE_SHIFT = 0.02
_MOST_CAUSES = 3
_FEW_INFECTIONS = 30


@dataclass(frozen=True)
class PrintedRegimen:
    drugs: DrugCodes


class Antibiogram:
    """Rates, published or a site's own, ready to be asked about a patient."""

    def __init__(self, rates: Rates, published: Strains | None = None) -> None:
        self.rates, self._published = rates, published
        self.learned_from = rates.learned_from  # None for the published rates
        self.risk_model = cache(self._risk_model)
        # Many patients are alike in all that counts, as is one patient from hour to hour.
        self.for_background = lru_cache(128)(self._for_background)

    def __reduce__(self) -> tuple[object, ...]:
        """For a worker process, which fills caches of its own."""
        if self._published:
            return Antibiogram.published, (self._published.site,)
        return Antibiogram, (self.rates,)

    @staticmethod
    @lru_cache(maxsize=16)
    def published(site: Site = SHIPPED) -> "Antibiogram":
        return Antibiogram(*published_rates(site))

    @staticmethod
    def load(path: str | Path) -> "Antibiogram":
        return Antibiogram(parsed_rates(Path(path).read_bytes(), Path(path)))

    def to_json(self) -> str:
        if not self.learned_from:
            raise InputError("The published rates are part of febris, and need no file.")
        return rates_json(self.rates)

    def save(self, path: str | Path) -> None:
        with RATES_FILE.replacing(Path(path)) as draft:
            draft.write_text(self.to_json(), encoding="utf-8")

    def for_patient(self, record: Record, at: datetime, site: Site = SHIPPED) -> "PatientCover":
        """From what was known at `at`."""
        return self.for_snapshot(Snapshot.of(record, at, site))

    def for_snapshot(self, patient: Snapshot, infection: Infection | None = None) -> "PatientCover":
        """The same, for a caller that has already worked out these two."""
        background = background_of(patient, infection or infection_of(patient))
        return self.for_background(background, patient.site)

    def average_cover(
        self, backgrounds: Sequence[Background], infections: int, site: Site
    ) -> dict[str, tuple[float, float, float]]:
        """Over some patients of one syndrome: by printed regimen, its drugs joined by "+"."""
        each = [self.for_background(one, site).mixtures[0] for one in backgrounds]
        leads = [one.lead.by_strain for one in each]
        companions = [one.companion.by_strain for one in each if one.companion]
        lead, companion = (
            PathogenDistribution(each[0].lead.strains, np.mean(weights, axis=0))
            for weights in (leads, companions)
        )
        mixture = replace(each[0], lead=lead, companion=companion)
        rows, offered = site.table("printed_regimens", PrintedRegimen), Formulary.of(site).offered
        printed = [row.drugs for row in rows if row.drugs and set(row.drugs).issubset(offered)]
        regimens = Regimens.of(tuple(map(frozenset, printed)))
        chances = mixture.chances(regimens)
        found = map(with_interval, chances, mixture.variances(regimens, chances, infections))
        return {
            "+".join(drugs): (round(chance, 3), round(low, 3), round(high, 3))
            for drugs, (chance, low, high) in zip(printed, found, strict=True)
        }

    def _for_background(self, background: Background, site: Site = SHIPPED) -> "PatientCover":
        return PatientCover(self, background, site)

    def _risk_model(self, site: Site) -> RiskModel:
        return RiskModel(self._published or Strains(self.rates.organisms, site), self.rates)


class PatientCover:
    def __init__(self, antibiogram: Antibiogram, background: Background, site: Site) -> None:
        self._antibiogram, self._background, self._site = antibiogram, background, site
        self._model, syndromes = antibiogram.risk_model(site), antibiogram.rates.syndromes
        keys = [syndrome_key(source, background.onset) for source in (background.source, "unknown")]
        if background.source == "unknown" and background.sampled:
            keys.insert(0, sampled_key(background.sampled, background.onset))
        key = next(key for key in keys if key in syndromes)
        self._syndrome = syndromes[key]
        self._isolates = [traits for traits, _ in background.grown]
        self.mixtures = self._mixtures(key)  # one for each isolate, or else one in all
        self._chances: dict[frozenset[str], float] = {}
        self._intervals: dict[frozenset[str], CoverChance] = {}

    def of(self, drugs: Iterable[str]) -> CoverChance:
        return self.intervals_of([drugs])[0]

    def chance_of(self, drugs: Iterable[str]) -> float:
        """`of(drugs).chance`, at a third of the cost."""
        return self.chances_of([drugs])[0]

    def chances_of(self, regimens: Iterable[Iterable[str]]) -> list[float]:
        """As `chance_of` each. Many regimens cost little more than one."""
        asked = list(map(frozenset, regimens))
        if new := tuple(one for one in asked if one not in self._chances):
            chances = reduce(np.multiply, (one.chances(Regimens.of(new)) for one in self.mixtures))
            self._chances.update(zip(new, chances.tolist(), strict=True))
        return [self._chances[one] for one in asked]

    def intervals_of(self, regimens: Iterable[Iterable[str]]) -> list[CoverChance]:
        """As `of` each."""
        asked = list(map(frozenset, regimens))
        if new := tuple(one for one in asked if one not in self._intervals):
            self._intervals.update(zip(new, self._with_intervals(Regimens.of(new)), strict=True))
        return [self._intervals[one] for one in asked]

    def _with_intervals(self, regimens: Regimens) -> Iterable[CoverChance]:
        each = [one.chances(regimens) for one in self.mixtures]
        chances, variances = reduce(np.multiply, each), np.zeros(len(regimens.members))
        for index, (one, own) in enumerate(zip(self.mixtures, each, strict=True)):
            others = prod(each[:index] + each[index + 1 :])
            variances += others**2 * one.variances(regimens, own, self._syndrome.infections)
        misfit = np.full(len(chances), _MISFIT**2)
        if own_factors := [one.name for one in self._background.factors if one.cause]:
            # The shift that the patient's own factors make is in doubt by a share of its size.
            doubt = 0.02 + 1 / (10 + min(map(self._model.patients_behind, own_factors)) / 10)
            plain = self._without(*self._background.causes).chances_of(regimens.members)
            shift = _log_odds(chances) - _log_odds(np.array(plain))
            misfit += _HISTORY_MISFIT**2 + doubt * shift**2
        variances += misfit * (chances * (1 - chances)) ** 2
        return map(with_interval, chances, variances)

    def risk_of(self, marker: str) -> float:
        """The chance of a marker such as `mrsa`, or of an organism such as `pseudomonas`."""
        for traits in self._isolates:
            is_organism = traits.organism is not None and traits.organism.is_a(marker)
            if is_organism or marker in resistance_markers(traits, self._site):
                return 1.0
        strains = self._model.strains
        attribute = strains.attribute(f"marker:{marker}") + strains.attribute(f"organism:{marker}")
        # Susceptibility results have settled their isolate's markers.
        mixtures = [
            one
            for one in self.mixtures
            if one.lead.has_rates and not (one.lead.isolate and one.lead.isolate.results)
        ]
        return 1 - prod(1 - one.risk(attribute) for one in mixtures)

    @cached_property
    def explanation(self) -> str:
        """Whose rates they are, and what moved them."""
        origin, background = self._antibiogram.learned_from, self._background
        whose = "Published" if not origin else "Simulated local" if origin.simulated else "Local"
        if background.grown:
            known = listing(words for _, words in background.grown)
            line = f"From {known}, with {whose.lower()} rates for what is not yet tested"
        else:
            onset = "" if background.onset == "unknown" else f"{background.onset}-onset "
            source = SOURCE_WORDS.get(background.source, background.source)
            line = f"{whose} rates for {onset}{source}"
            if origin:
                count = self._syndrome.infections
                seen = counted(count, "infection") if count else "too few seen here"
                leaning = ", so leaning on other rates" if count < _FEW_INFECTIONS else ""
                line += f" ({seen}{leaning})"
        shifts = {cause: self._shift_from(cause) for cause in background.causes}
        notable = [cause for cause, shift in shifts.items() if shift > _NOTABLE_SHIFT]
        strongest = sorted(notable, key=lambda cause: -shifts[cause])[:_MOST_CAUSES]
        return f"{line}; moved by {listing(map(str, strongest))}." if strongest else f"{line}."

    def _without(self, *causes: Cause) -> "PatientCover":
        return self._antibiogram.for_background(self._background.without(*causes), self._site)

    def _shift_from(self, cause: Cause) -> float:
        """How much of a pathogen's weight it moved to other strains, for the one most moved."""
        pairs = zip(self.mixtures, self._without(cause).mixtures, strict=True)
        return max(float(np.abs(a.lead.by_strain - b.lead.by_strain).sum() / 2) for a, b in pairs)

    def _mixtures(self, key: str) -> list[InfectionMixture]:
        model, syndrome, background = self._model, self._syndrome, self._background
        strains, earlier = model.strains, tuple(one.traits for one in background.earlier)
        odds, (usual, usual_companion) = model.odds(background), model.usual(key)
        returning = (model.returning(one, key, background.source) for one in background.earlier)
        lead = np.array([usual, *returning]) * odds
        companion = PathogenDistribution(strains, usual_companion * odds)
        if not self._isolates:
            unknown = PathogenDistribution(strains, lead, earlier)
            return [InfectionMixture(unknown, companion, syndrome.polymicrobial, syndrome.further)]
        lead /= lead.sum()
        lead[0] += syndrome.polymicrobial * companion.by_strain
        lead += 1e-12 * strains.share
        mixtures = []
        for isolate in self._isolates:
            weights, presence = lead * strains.likelihood(isolate), self._presence(isolate)
            if not isolate.organism or not strains.has_rates(isolate.organism):
                by_rules = np.eye(1, len(strains))  # Any strain will do, as the rules overrule it.
                own = PathogenDistribution(strains, by_rules, isolate=isolate)
                mixtures.append(InfectionMixture(own, presence=presence))
            elif isolate.organism.role is not Role.STAIN or isolate.results:
                own = PathogenDistribution(strains, weights, earlier, isolate)
                mixtures.append(InfectionMixture(own, presence=presence))
            else:  # One stain may hide a second organism that looks the same.
                alike = (companion.weights + 1e-12) * strains.fitting(isolate.organism)
                hidden = syndrome.polymicrobial * float(alike.sum())
                polymicrobial = hidden / (hidden + 1 - syndrome.polymicrobial)
                own = PathogenDistribution(strains, weights, earlier)
                second = PathogenDistribution(strains, alike)
                mixtures.append(InfectionMixture(own, second, polymicrobial, presence=presence))
        return mixtures

    def _presence(self, isolate: Traits) -> float:
        """An untested isolate is most often the one that another sample says more of."""
        own = isolate.organism
        others = (one.organism for one in self._isolates if one is not isolate and one.organism)
        if own is None or isolate.results or isolate.named:
            return 1
        return _ANOTHER_STRAIN if any(one == own or one.explains(own) for one in others) else 1


def _log_odds(chances: Vector) -> Vector:
    return np.log((chances + 0.01) / (1.01 - chances))
