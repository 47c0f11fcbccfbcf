"""Children whose truth is known: by the paper's rule on their codes, or from a table of labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from febris.display.console import warn
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.immune.catalogue import SCID_MARK
from febris.immune.child.alerts import MARKED, Cue
from febris.immune.child.file import seconds
from febris.immune.network import Profile
from febris.immune.population.profiles import CodedPopulation
from febris.immune.population.reviews import (
    DIAGNOSED,
    DISMISSED,
    OPEN,
    REFERRED,
    Label,
    read_labels,
    strangers_named,
)

WINDOWS = ("before-diagnosis", "last")
_MOST_CONTROLS_PER_CASE = 10
_MATCHED_ENOUGH = 0.9  # of the controls that a ratio asks for, this share must exist
_STANDINGS = {
    "weak": "Left out: only weak codes",
    "once": "Left out: diagnosis codes on fewer than two dates",
    "scid": "Left out: SCID",
    "secondary": "Left out: a secondary cause",
    "case": "Cases",
    "control": "Possible controls",
}
_REVIEWED = {REFERRED: "Left out: referred", DISMISSED: "Controls by label"}


class LabelledChild(NamedTuple):
    is_case: bool
    category: str | None
    cluster: str
    age: float | None
    profile: Profile
    weight: float = 1.0  # below 1 for a child who was likelier to be in the cohort than others
    subject_id: str = ""
    labelled_at: datetime | None = None

    @property
    def present(self) -> list[str]:
        return [fact.finding for fact in self.profile.facts if fact.present]


class Cohort:
    """Either way of choosing gives its members, and how many children each step kept or lost."""

    def __init__(
        self, population: CodedPopulation, labels: str | Path | None, options: ReadOptions
    ) -> None:
        self._population, self._path, self._labels = population, labels, dict[str, Label]()
        if labels:
            categories = population.network.shares
            self._labels = read_labels(population.connection, Path(labels), categories, options)
        rows = [
            (subject, "case", label.category, label.time and seconds(label.time))
            if label.status == DIAGNOSED
            else (subject, label.status, None, None)
            for subject, label in self._labels.items()
            if label.status != OPEN
        ]
        columns = "labelled VARCHAR, label VARCHAR, label_category VARCHAR, label_time DOUBLE"
        population.engine.lookup("immune_labels", columns, rows)
        population.find_patients()

    def matched(self, window: str) -> tuple[list[LabelledChild], dict[str, int]]:
        """The paper's cases and age-matched controls. A label overrules a child's codes."""
        if window not in WINDOWS:
            raise InputError(f"The window must be {' or '.join(WINDOWS)}: {window!r}.")
        population, census = self._population, self._census(window)
        steps = {"Patients": sum(bands.total() for bands in census.values())}
        standings = _STANDINGS | _REVIEWED if self._labels else _STANDINGS
        steps |= {words: census[standing].total() for standing, words in standings.items()}
        quotas = _quotas(census["case"], census["control"])
        if not census["case"] or not (any(quotas.values()) or census[DISMISSED]):
            counts = "; ".join(f"{step.lower()} {n:,}" for step, n in steps.items() if n)
            raise InputError(
                "This needs cases, with primary immunodeficiency codes on two dates or a label, "
                f"and controls of the same ages with none. Found: {counts}."
            )
        population.engine.lookup("immune_quotas", "age_band BIGINT, quota BIGINT", quotas.items())
        population.step("matched", dismissed=DISMISSED)
        steps["Controls matched on year of age"] = matched = sum(quotas.values())
        labelled = population.connection.table("immune_labels")
        found = labelled.join(
            population.connection.table("immune_children"), "labelled = subject_id"
        )
        self._warn_of_strangers(len(labelled), len(found))
        # Every dismissed child is kept, and only some other controls. At full weight the dismissed,
        # who were flagged, would make every finding look common among the healthy.
        return self._members(matched / census["control"].total() if matched else 1.0), steps

    def labelled(self) -> tuple[list[LabelledChild], dict[str, int]]:
        """Only the cases and controls that the table names, each at the end of their record."""
        self._population.engine.view(
            "immune_matched",
            f"""SELECT *, label AS standing, label_category AS category FROM immune_children
            JOIN immune_labels ON labelled = subject_id WHERE label <> '{REFERRED}'""",
        )
        members, labels = self._members(1.0), self._labels.values()
        settled = sum(label.status in (DIAGNOSED, DISMISSED) for label in labels)
        cases = sum(member.is_case for member in members)
        steps = {"Labelled": settled, "Left out: no record": settled - len(members)}
        if settled < len(labels):
            steps["Left out: neither case nor control"] = len(labels) - settled
        if not 0 < cases < len(members):
            raise InputError(
                f"{self._path} names {cases:,} cases and {len(members) - cases:,} controls that "
                "the records hold. Both are needed; check that the ids agree."
            )
        self._warn_of_strangers(settled, len(members))
        return members, steps | {"Cases": cases, "Controls": len(members) - cases}

    def _warn_of_strangers(self, labelled: int, found: int) -> None:
        if found < labelled:
            warn(f"{self._path} names {strangers_named(labelled - found, labelled)}")

    def _census(self, window: str) -> Mapping[str, Counter[int]]:
        """Make `immune_candidates`, and count each standing by year of age."""
        population, census = self._population, defaultdict[str, Counter[int]](Counter)
        marks = [
            (slot, name, mark.role, mark.category)
            for name, mark in population.tables.marks.items()
            if (slot := population.slots.places.get(Cue(MARKED, name)))
        ]
        columns = "slot INT, name VARCHAR, role VARCHAR, category VARCHAR"
        population.engine.lookup("immune_marks", columns, marks)
        for name in ("diagnoses", "candidates", "census"):
            population.step(name, scid=SCID_MARK, before=window == WINDOWS[0])
        for standing, band, patients in population.connection.table("immune_census").fetchall():
            census[standing][band] = patients
        return census

    def _members(self, weight_of_dismissed: float) -> list[LabelledChild]:
        """The children of `immune_matched`."""
        population, slots = self._population, self._population.slots
        population.find_facts("immune_matched")
        rows = population.connection.sql(
            f"""SELECT subject_id, standing, category, age, profiles.is_observed,
                [{slots.columns("has")}], [{slots.columns("sure")}]
            FROM immune_matched JOIN immune_profiles AS profiles USING (subject_id) ORDER BY 1"""
        ).fetchall()
        members, facts_in = [], cache(slots.facts_in)
        for subject, standing, category, age, is_observed, has, sure in rows:
            label, facts = self._labels.get(subject, Label(OPEN)), facts_in(tuple(has))
            truth = standing == "case", category if standing == "case" else None
            profile = Profile(facts, facts - facts_in(tuple(sure)), is_observed)
            weight, cluster = weight_of_dismissed if standing == DISMISSED else 1.0, label.cluster
            members.append(
                LabelledChild(*truth, cluster or subject, age, profile, weight, subject, label.time)
            )
        return members


def _quotas(cases: Counter[int], controls: Counter[int]) -> dict[int, int]:
    """As many controls a case as nearly every age can supply, so that the ages stay matched."""
    for ratio in range(_MOST_CONTROLS_PER_CASE, 0, -1):
        quotas = {band: min(ratio * cases[band], controls[band]) for band in cases}
        if sum(quotas.values()) >= _MATCHED_ENOUGH * ratio * cases.total():
            break
    return quotas
