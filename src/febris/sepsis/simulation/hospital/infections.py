"""Each patient's infection and history, and the exact chance of cover given what is charted."""

from typing import NamedTuple

import numpy as np

from febris.sepsis.simulation.case_mix import Array
from febris.sepsis.simulation.hospital.microbes import (
    FAMILIES,
    IS_SPECIES,
    SOURCES,
    SPECIES,
    SPECIES_OF,
    STAND_INS,
    SUSCEPTIBLE,
    carries,
    strain_chances,
)
from febris.sepsis.simulation.hospital.stock import STOCK, flags
from febris.sepsis.simulation.staff import choose

NOTHING_YET, STAIN, NAME, ANTIBIOGRAM = range(4)
# By source.
_SHARES = (0.34, 0.2, 0.17, 0.09, 0.06, 0.14)
_TWO_PATHOGENS = np.array((0.1, 0.06, 0.45, 0.25, 0.05, 0.06))
_GROWS = np.array((0.5, 0.8, 0.65, 0.55, 0.85, 0.4))


class Swab(NamedTuple):
    specimen: str
    looks_for: str
    finds: Array  # by strain
    taken: float  # the share of patients who have it
    sensitivity: float  # for an infection with such a strain
    otherwise_positive: float


SWABS = (
    Swab("nasal screen", "MRSA", carries("mec"), 0.6, 0.78, 0.05),
    Swab("rectal screen", "ESBL", carries("esbl"), 0.25, 0.7, 0.08),
)


class Antecedents(NamedTuple):
    """What is charted from before this infection. Each array is by patient."""

    source: Array  # an index into SOURCES
    hospital_days: Array  # at onset
    took_days_ago: Array  # [patient, family]: when a course ended; infinite for never
    earlier_days_ago: Array  # when an earlier infection was cultured; infinite for never
    earlier_source: Array
    earlier_strain: Array
    earlier_tested: Array  # [patient, drug]
    swabs: Array  # [patient, swab]: 1 if positive, 0 if negative, NaN if not taken


class Infections(NamedTuple):
    history: Antecedents
    strains: Array  # [patient, 2]; the same one twice for a single pathogen
    grows: Array
    report_hours: Array  # [patient, 3]: the stain, name and antibiogram; infinite for never
    tested: Array  # [patient, 2, drug]: what each antibiogram reports

    def stage(self, patient: Array, hour: Array | int) -> Array:
        """How far the laboratory has got: NOTHING_YET, STAIN, NAME or ANTIBIOGRAM."""
        return np.asarray((hour >= self.report_hours[patient].T).sum(axis=0))

    def covered(self, patient: Array, given: Array) -> Array:
        """By [patient, regimen]: whether `given[regimen, drug]` is active against all."""
        return np.asarray(_active(given)[self.strains[patient]].all(axis=1))

    def chance_of_cover(self, patient: Array, stage: Array, given: Array) -> Array:
        """The same, as a chance given the history and the reports up to a stage."""
        history = Antecedents(*(values[patient] for values in self.history))
        fresh, first = _chances(history)
        first = first * _swab_likelihood(history.swabs)
        fits = np.ones_like(fresh)
        for strain, tested in zip(
            self.strains[patient].T, self.tested[patient].swapaxes(0, 1), strict=True
        ):
            is_other = (SPECIES_OF[strain, None] != SPECIES_OF) | (stage != ANTIBIOGRAM)[:, None]
            fits *= is_other | _agreeing(strain, tested)
        # A second draw of the first one's species leaves a single pathogen.
        two = _TWO_PATHOGENS[history.source, None]
        alone = 1 - two + two * (fresh @ IS_SPECIES)
        possible = _possible_pairs(SPECIES_OF[self.strains[patient]], stage)
        single = alone * possible.diagonal(axis1=1, axis2=2)
        paired = two[..., None] * (possible & ~np.eye(len(SPECIES), dtype=bool))

        def mass(is_counted: Array) -> Array:
            ones, others = ((each * fits * is_counted) @ IS_SPECIES for each in (first, fresh))
            return np.asarray((ones * (single + np.einsum("pab,pb->pa", paired, others))).sum(1))

        total = mass(np.ones(len(SPECIES_OF)))
        return np.column_stack([mass(is_active) / total for is_active in _active(given).T])


def draw_infections(count: int, rng: np.random.Generator) -> Infections:
    history = _draw_history(count, rng)
    fresh, chances = _chances(history)
    first, second = choose(chances, rng), choose(fresh, rng)
    has_two = rng.random(count) < _TWO_PATHOGENS[history.source]
    second = np.where(has_two & (SPECIES_OF[first] != SPECIES_OF[second]), second, first)
    for index, swab in enumerate(SWABS):
        positive = np.where(swab.finds[first], swab.sensitivity, swab.otherwise_positive)
        is_taken = rng.random(count) < swab.taken
        history.swabs[is_taken, index] = (rng.random(count) < positive)[is_taken]
    grows = rng.random(count) < _GROWS[history.source]
    hours = rng.integers((8, 10, 14), (24, 26, 30), (count, 3)).cumsum(axis=1)
    tested = _draw_panels(first, rng)
    also_tested = np.where((first == second)[:, None], tested, _draw_panels(second, rng))
    return Infections(
        history,
        strains=np.column_stack([first, second]),
        grows=grows,
        report_hours=np.where(grows[:, None], hours, np.inf),
        tested=np.stack([tested, also_tested], axis=1),
    )


def _draw_history(count: int, rng: np.random.Generator) -> Antecedents:
    source = rng.choice(len(SOURCES), count, p=_SHARES)
    is_late = rng.random(count) < np.where(source == SOURCES.index("line"), 0.8, 0.33)
    days = np.where(is_late, 2.5 + rng.exponential(8, count), rng.uniform(0.25, 1, count))
    is_regular = rng.random(count) < np.where(is_late, 0.55, 0.35)  # often ill, and often treated
    took = rng.random((count, len(FAMILIES))) < np.outer(0.2 + is_regular, (0.4, 0.2, 0.08, 0.12))
    took_days_ago = np.where(took, rng.integers(4, 120, took.shape), np.inf)
    had_culture = rng.random(count) < np.where(is_regular, 0.65, 0.1)
    earlier_days_ago = np.exp(rng.uniform(np.log(21), np.log(500), count)).round()
    earlier_source = np.where(rng.random(count) < 0.6, source, rng.choice(len(SOURCES), count))
    earlier_strain = choose(strain_chances(earlier_source, np.full(count, 5), 0.3 * took), rng)
    return Antecedents(
        source=source,
        hospital_days=(days * 24).round() / 24,
        took_days_ago=took_days_ago,
        earlier_days_ago=np.where(had_culture, earlier_days_ago, np.inf),
        earlier_source=earlier_source,
        earlier_strain=earlier_strain,
        earlier_tested=_draw_panels(earlier_strain, rng),
        swabs=np.full((count, len(SWABS)), np.nan),
    )


def _chances(history: Antecedents) -> tuple[Array, Array]:
    """By [patient, strain]: of a newly caught pathogen, and of the first, which may be a return.

    What returns is any strain that the earlier report fits, as far as it suits this source.
    """
    recently_took = np.exp(-history.took_days_ago / 60)
    fresh = strain_chances(history.source, history.hospital_days, recently_took)
    is_same_species = SPECIES_OF[history.earlier_strain, None] == SPECIES_OF
    alike = fresh * (is_same_species & _agreeing(history.earlier_strain, history.earlier_tested))
    suits = np.minimum((fresh * is_same_species).sum(axis=1) / 0.08, 1)
    returns = (0.65 * np.exp(-history.earlier_days_ago / 220) * suits)[:, None]
    alike /= alike.sum(axis=1, keepdims=True).clip(1e-300)
    return fresh, (1 - returns) * fresh + returns * alike


def _swab_likelihood(swabs: Array) -> Array:
    likelihood = np.ones((len(swabs), len(SPECIES_OF)))
    for result, swab in zip(swabs.T, SWABS, strict=True):
        positive = np.where(swab.finds, swab.sensitivity, swab.otherwise_positive)
        likelihood[result == 1] *= positive
        likelihood[result == 0] *= 1 - positive
    return likelihood


def _agreeing(strain: Array, tested: Array) -> Array:
    """By [patient, strain]: whether it gives the same results for the tested drugs."""
    signs = np.where(SUSCEPTIBLE, 1.0, -1.0)
    return np.asarray((signs[strain] * tested) @ signs.T == tested.sum(axis=1, keepdims=True))


def _possible_pairs(species: Array, stage: Array) -> Array:
    """By [patient, species, species]: whether these would have been reported as the true ones."""
    stains = np.unique([each.stain for each in SPECIES], return_inverse=True)[1]
    names = np.arange(len(SPECIES))
    bits = 1 << np.array([np.zeros_like(names), stains, names, names])[stage]
    reported = np.bitwise_or.reduce(np.take_along_axis(bits, species, axis=1), axis=1)
    return np.asarray((bits[:, :, None] | bits[:, None, :]) == reported[:, None, None])


def _active(given: Array) -> Array:
    """By [strain, regimen]."""
    return np.asarray(SUSCEPTIBLE[:, : given.shape[1]] @ given.T)


def _panel(abbreviations: str) -> Array:
    names = (STAND_INS[name][1] if name in STAND_INS else name for name in abbreviations.split())
    return flags(" ".join(names))


def _draw_panels(strain: Array, rng: np.random.Generator) -> Array:
    """By [patient, drug]. Broader drugs are reported only for the resistant, as is usual."""
    lead, routine, held_back = (
        np.array([_panel(names) for names in each])[SPECIES_OF[strain]]
        for each in zip(*((s.tested[:3], s.tested, s.held_back) for s in SPECIES), strict=True)
    )
    is_resistant = (lead & ~SUSCEPTIBLE[strain]).any(axis=1, keepdims=True)
    is_extended = is_resistant | (rng.random((len(strain), 1)) < 0.1)
    is_reported = rng.random((len(strain), len(STOCK))) < 0.95
    return np.asarray(lead | (routine & is_reported) | (held_back & is_extended))
