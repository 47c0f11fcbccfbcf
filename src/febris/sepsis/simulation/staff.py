"""The staff of a unit: they measure, prescribe and discharge."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from febris.sepsis.simulation.case_mix import (
    CEFTRIAXONE,
    DRUGS,
    PATHOGENS,
    REGIMENS,
    VANCOMYCIN,
    Array,
    Patients,
    draw_patients,
    drugs_in,
)
from febris.sepsis.simulation.charting import ASSAYS, PANELS, measured, ordered

GIVEN = drugs_in(REGIMENS)
HABIT = np.log([0.1, 0.22, 0.22, 0.24, 0.15, 0.07])
_BREADTH = np.array([-0.5, 0.1, -1, 1, 0.5, 0.3])
_AT_RANDOM = 0.1  # The share of choices that ignore the patient, so every regimen has support.
_RELUCTANCE = 2.3  # Log odds in favour of what is running.
_SETTLING_HOURS = 12
REPORTING_HOURS = 2  # A sample taken in the hour up to h is reported in the hour up to h + 2.
# What is taken for granted until a value is reported.
_ASSUMED = {"creatinine": 1.1, "bilirubin_total": 0.9, "rdw": 15.0, "lactate": 2.0}


class Cultures(NamedTuple):
    """The blood culture taken at onset. Hours are since onset, and infinite for never."""

    grows: Array
    reported: Array  # the hour of the organism's name, or of "no growth"
    tested: Array  # the hour of the antibiogram

    def cover(self, who: Patients, hour: int) -> Array:
        """By [patient, drug]: 1 if the reports so far say that it works, -1 if not, else 0."""
        expected = np.array([each.spectrum for each in PATHOGENS])[who.pathogen]
        works = np.where((self.tested <= hour)[:, None], who.potency > 0.4, expected)
        is_known_bacterium = self.grows & (self.reported <= hour) & expected.any(axis=1)
        return np.where(is_known_bacterium[:, None], np.where(works, 1, -1), 0)


def draw_cultures(who: Patients, rng: np.random.Generator) -> Cultures:
    count = len(who.age)
    grows = rng.random(count) < 0.45
    reported = np.where(grows, rng.integers(18, 49, count), 120)
    has_antibiogram = np.array([bool(each.antibiogram) for each in PATHOGENS])[who.pathogen]
    tested = np.where(grows & has_antibiogram, reported + rng.integers(14, 31, count), np.inf)
    return Cultures(grows, reported, tested)


class Bedside(NamedTuple):
    """The newest reported values, by patient."""

    patient: Array
    age: Array
    sofa: Array
    sofa_change: Array  # over the last 24 hours
    creatinine: Array
    bilirubin_total: Array
    rdw: Array
    lactate: Array


def three_drug_preference(seen: Bedside, cover: Array) -> Array:
    """Log odds by [patient, regimen], given what the reports say by [patient, drug]."""
    worry = 0.28 * (seen.sofa - 6) + 0.015 * (seen.age - 64) + 0.2 * (seen.rdw - 15)
    preference: Array = (worry + 0.3 * seen.sofa_change)[:, None] * _BREADTH
    preference -= 1.2 * np.log(seen.creatinine / 1.1)[:, None] * GIVEN[:, VANCOMYCIN]
    preference -= 0.7 * np.log(seen.bilirubin_total / 0.9)[:, None] * GIVEN[:, CEFTRIAXONE]
    is_covered = (cover > 0) @ GIVEN.T
    is_known = cover.any(axis=1, keepdims=True)
    preference += np.where(is_known, 4 * is_covered - 1.5 * GIVEN.sum(axis=1), 0)
    return preference


def propensities(
    logits: Array, at_random: Array, sofa_change: Array, running: Array | None, confounding: float
) -> Array:
    """The chance of each choice, by [patient, choice], at onset or at a review."""
    if running is not None:
        is_running = running[:, None] == np.arange(len(at_random))
        failing = 0.35 * (sofa_change + 1).clip(-3, 4)[:, None]
        logits = logits + np.where(is_running, _RELUCTANCE - confounding * failing, 0)
        at_random = (at_random + is_running) / 2
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances: Array = (1 - _AT_RANDOM) * odds / odds.sum(axis=1, keepdims=True)
    return chances + _AT_RANDOM * at_random


def review_chance(hours_on_regimen: Array, has_news: Array, confounding: float) -> Array:
    """A regimen is reviewed about once a day, and when the laboratory reports on a pathogen."""
    routine = np.where(hours_on_regimen >= _SETTLING_HOURS, 1 / 24, 0)
    return np.where(has_news, np.maximum(routine, min(confounding, 1) * 0.8), routine)


def choose(chances: Array, rng: np.random.Generator) -> Array:
    with np.errstate(divide="ignore"):  # What has no chance is never chosen.
        return np.asarray((np.log(chances) + rng.gumbel(size=chances.shape)).argmax(axis=1))


class Staff(ABC):
    assays = ASSAYS
    drugs: tuple[str, ...]
    given: Array  # [choice, drug]
    habit: Array  # [choice]: log odds before the patient is seen
    at_random: Array  # [choice]: its share of the choices that ignore the patient

    def __init__(
        self, who: Patients, hours: int, confounding: float, rng: np.random.Generator
    ) -> None:
        count = len(who.age)
        self.who, self.confounding, self.rng = who, confounding, rng
        self.charted = {
            code: np.full((hours + 1, count), np.nan, np.float32) for code in self.assays
        }
        self.support: dict[str, Array] = {}
        self.regimen = np.zeros((hours, count), np.int8)
        self.started = np.zeros(count, int)
        self.reported = {code: np.full(count, value) for code, value in _ASSUMED.items()}

    @abstractmethod
    def read_reports(self, hour: int) -> Array:
        """Take in the laboratory's reports. Gives the patients of whom they have news."""

    @abstractmethod
    def preference(self, seen: Bedside, hour: int) -> Array:
        """By [patient, choice]: the log odds that the patient's condition adds."""

    def logits(self, seen: Bedside, hour: int) -> Array:
        return np.asarray(self.habit + self.confounding * self.preference(seen, hour))

    def chart(self, hour: int, values: dict[str, Array]) -> None:
        last_sofa = self.charted["sofa"][hour - 1] if hour else values["sofa"]
        orders = {name: ordered(panel, hour, last_sofa, self.rng) for name, panel in PANELS.items()}
        for code, assay in self.assays.items():
            taken = orders[assay.panel]
            self.charted[code][hour, taken] = measured(assay, values[code][taken], self.rng)
        # The tests of hour 0 were taken on admission, and are back by onset.
        if hour == 0 or hour > REPORTING_HOURS:
            for code, reported in self.reported.items():
                newest = self.charted[code][max(hour - REPORTING_HOURS, 0)]
                np.copyto(reported, newest, where=newest > 0)

    def prescribe(self, hour: int) -> Array:
        """The drugs for the coming hour, by [patient, drug]."""
        sofa, has_news = self.charted["sofa"], self.read_reports(hour)
        due, running = np.arange(len(has_news)), None
        if hour:
            chance = review_chance(hour - self.started, has_news, self.confounding)
            due = due[self.rng.random(len(chance)) < chance]
            self.regimen[hour] = self.regimen[hour - 1]
            running = self.regimen[hour, due]
        change = sofa[hour, due] - sofa[max(hour - 24, 0), due]
        newest = {code: values[due] for code, values in self.reported.items()}
        seen = Bedside(due, self.who.age[due], sofa[hour, due], change, **newest)
        chances = propensities(
            self.logits(seen, hour), self.at_random, change, running, self.confounding
        )
        self.regimen[hour, due] = choose(chances, self.rng)
        self.started[self.regimen[hour] != self.regimen[max(hour - 1, 0)]] = hour
        return np.asarray(self.given[self.regimen[hour]])

    def discharges(self, hour: int) -> Array:
        """Those who have been well for half a day are the likeliest to leave."""
        worst = self.charted["sofa"][max(hour - 12, 0) : hour + 1].max(axis=0)
        chance = 0.03 / (1 + np.exp(1.2 * (worst - 2.5))) if hour >= 24 else 0
        return np.less(self.rng.random(len(worst)), chance)


class ThreeDrugStaff(Staff):
    """They use only what a timeline holds, so nothing hidden confounds."""

    drugs, given, habit = DRUGS, GIVEN, HABIT
    at_random = np.ones(len(given)) / len(given)

    def __init__(
        self, count: int, hours: int, confounding: float, rng: np.random.Generator
    ) -> None:
        super().__init__(draw_patients(count, rng), hours, confounding, rng)
        self.cultures = draw_cultures(self.who, rng)
        self.cover = self.cultures.cover(self.who, 0)

    def read_reports(self, hour: int) -> Array:
        before, self.cover = self.cover, self.cultures.cover(self.who, hour)
        return np.asarray((self.cover != before).any(axis=1))

    def preference(self, seen: Bedside, hour: int) -> Array:
        return three_drug_preference(seen, self.cover[seen.patient])
