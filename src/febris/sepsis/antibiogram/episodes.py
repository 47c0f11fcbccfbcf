"""From a patient's cultures to infections, each with its first isolates and what came before."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from febris.display.console import sparing_the_others
from febris.events.record import Record
from febris.events.schema import Kind
from febris.sepsis.antibiogram.activity import was_active
from febris.sepsis.antibiogram.background import (
    DAY,
    Background,
    is_pathogen,
    setting_of,
    sole_site,
    with_history,
)
from febris.sepsis.microbiology.cultures import microbiology_rows, samples_of
from febris.sepsis.microbiology.isolates import Isolate, Sample
from febris.sepsis.microbiology.organisms import Role
from febris.sepsis.microbiology.policy import Policy
from febris.sepsis.microbiology.resistance import Traits
from febris.sepsis.microbiology.stated_results import RESULTS
from febris.sepsis.patient.definitions import definitions
from febris.sepsis.patient.infection import infection_at
from febris.site import SHIPPED, Site
from febris.text import plain

SURFACE, HARMLESS = "screens and surface swabs", "contaminants and normal flora"
NOT_BACTERIA, REPEATS = "not bacteria", "repeats within an infection"
UNRECOGNISED = "unknown names with no results"
CONTROLS = "control strains and samples of no patient"
_CONTROL_STRAIN = re.compile(r"(?i)\b(atcc|nctc|ccug|dsmz?|cip|cect)\W*(baa\W*)?\d{3}")
_CONTROL_SUBJECT = re.compile(r"(?i)(i?qc|eqa|atcc|nctc|neqas)[\W\d_]*$")
_REPEAT_WINDOW = 14 * DAY  # as for the repeat infection timeframe of surveillance
_NEARBY = 2 * DAY
_CHARTING_DELAY = timedelta(hours=6)
_LONGEST_STAY = 30 * DAY  # taken for a stay whose end is not recorded


@dataclass
class LeftOut:
    isolates: Counter[str] = field(default_factory=Counter)  # by the reason
    results: Counter[str] = field(default_factory=Counter)  # by the name of a drug that is unknown
    specimens: Counter[str] = field(default_factory=Counter)  # unknown ones, whose isolates count

    def add(self, other: "LeftOut") -> None:
        for name, counts in vars(other).items():
            vars(self)[name].update(counts)


class FirstIsolate(NamedTuple):
    key: str  # of the organisms table, or the name as written if it is not recognised
    traits: Traits


@dataclass(frozen=True, eq=False)
class Episode:
    """One infection in which bacteria grew."""

    subject_id: str
    time: datetime
    isolates: tuple[FirstIsolate, ...]
    background: Background
    is_source_named: bool  # rather than told by the specimen that grew
    is_in_icu: bool
    ungraded: frozenset[tuple[str, str]] = frozenset()  # organism and drug, with only an MIC

    def was_covered(self, drugs: Sequence[str], site: Site = SHIPPED) -> bool | None:
        """By the laboratory's results, and the rules for untested drugs. None if that is open."""
        found = [[was_active(one.traits, drug, site) for drug in drugs] for one in self.isolates]
        if any(all(each is False for each in answers) for answers in found):
            return False
        return True if all(any(answers) for answers in found) else None


def patients_in(episodes: Iterable[Episode]) -> int:
    return len({episode.subject_id for episode in episodes})


def episodes_in(records: Iterable[Record], site: Site) -> tuple[list[Episode], LeftOut]:
    episodes, left_out = [], LeftOut()
    for record in records:
        with sparing_the_others(record.subject_id):
            episodes += episodes_of(record, site, left_out)
    return episodes, left_out


def episodes_of(
    record: Record, site: Site = SHIPPED, left_out: LeftOut | None = None
) -> list[Episode]:
    """Oldest first. What is part of none is counted in `left_out`."""
    site = record.site.overlaid(site)
    samples = samples_of(microbiology_rows(record), site)
    care, left_out = _Care(record, site), left_out or LeftOut()
    is_control = _CONTROL_SUBJECT.match(record.subject_id)
    for sample in samples:
        for name in sample.unread_drugs:
            left_out.results[name] += 1
        is_all = is_control or sample.specimen.key == "control"
        own = [one for one in sample.isolates if not (is_all or _CONTROL_STRAIN.search(one.name))]
        if controls := len(sample.isolates) - len(own):
            left_out.isolates[CONTROLS] += controls
        sample.isolates = own
        if sample.written and not sample.specimen.key and any(map(is_pathogen, own)):
            left_out.specimens[sample.written] += len(own)
    groups = _groups(samples, care, left_out.isolates)
    return [_episode(group, samples, care, left_out.isolates) for group in groups]


class _Care:
    """Where the patient was."""

    def __init__(self, record: Record, site: Site) -> None:
        self.record, self.site, self.same_infection = record, site, Policy.of(site).same_infection
        self.hospital, self.icu, self.left_icu, self.onsets = (
            [time for time in record.columns["time"][record.span(code)].tolist() if time]
            for code in ("hospital_admission", "icu_admission", "icu_discharge", "sepsis_onset")
        )

    def is_over(self, last_seen: datetime, time: datetime) -> bool:
        """Whether a long gap, or a new admission or sepsis, makes a repeat a new infection."""
        after, starts = last_seen + self.same_infection, (*self.hospital, *self.icu, *self.onsets)
        is_readmitted = time > after and any(after < start <= time + _NEARBY for start in starts)
        return is_readmitted or time - last_seen > _REPEAT_WINDOW

    def icu_since(self, time: datetime) -> datetime | None:
        """The admission of the stay that a sample belongs to, or leads to."""
        admitted = max((one for one in self.icu if one <= time + _NEARBY), default=None)
        if admitted is None:
            return None
        left = (one for one in self.left_icu if one > admitted)
        return admitted if time <= min(left, default=admitted + _LONGEST_STAY) else None

    def setting(self, time: datetime, source: str) -> Background:
        icu = self.icu_since(time)
        admitted = max((one for one in self.hospital if one <= time + DAY), default=None)
        if admitted and time - admitted > (12 * _LONGEST_STAY if icu else _LONGEST_STAY):
            admitted = None
        late = timedelta(hours=definitions(self.site).hospital_onset_hours)
        if admitted is None:
            return setting_of(source, True if icu and time - icu > late else None, None)
        return setting_of(source, time - admitted > late, (time - admitted) / DAY)

    def named_source(self, time: datetime) -> str | None:
        """As the advice would have it a few hours on, if someone had named it by then."""
        if self.icu_since(time) and self.record.codes_of(Kind.DIAGNOSIS):
            infection = infection_at(self.record, time + _CHARTING_DELAY, self.site)
            source = None if infection.is_from_specimen else infection.source
        else:
            rows = self.record.rows("infection_source")
            is_current = not self.icu or self.icu_since(time)
            stated = [
                row.text_value
                for row in rows
                if (-_NEARBY <= time - row.time <= 7 * DAY if row.time else is_current)
            ]
            source = stated[-1] if stated else None
        return None if source == "unknown" else source


def _key(isolate: Isolate) -> str:
    return isolate.organism.key if isolate.organism else plain(isolate.name)


def _groups(samples: list[Sample], care: _Care, tally: Counter[str]) -> list[list[Isolate]]:
    """The isolates of each infection: what grew within days of the first, and is no repeat."""
    groups: list[list[Isolate]] = []
    last_seen: dict[str, datetime] = {}
    for isolate in (one for sample in samples for one in sample.isolates):
        if not is_pathogen(isolate):
            tally[_why_not(isolate)] += 1
            continue
        key, time = _key(isolate), isolate.sample.time
        before, last_seen[key] = last_seen.get(key), time
        is_open = groups and time - groups[-1][0].sample.time <= care.same_infection
        is_repeat = before and not care.is_over(before, time)
        if is_repeat and not (is_open and key in map(_key, groups[-1])):
            tally[REPEATS] += 1
        elif is_open:
            groups[-1].append(isolate)
        else:
            groups.append([isolate])
    return groups


def _why_not(isolate: Isolate) -> str:
    if isolate.role is Role.NON_BACTERIAL:
        return NOT_BACTERIA
    if not isolate.sample.specimen.counts:
        return SURFACE
    return HARMLESS if isolate.organism else UNRECOGNISED


def _episode(
    group: list[Isolate], samples: list[Sample], care: _Care, tally: Counter[str]
) -> Episode:
    time, record = group[0].sample.time, care.record
    named = care.named_source(time)
    sampled = next(filter(None, (one.sample.specimen.source for one in group)), "unknown")
    # What grew within the repeat window could not have counted again, so it teaches nothing.
    history = [
        one
        for one in samples
        if (care.is_over(one.time, time) if one.specimen.counts else one.time <= time + DAY)
    ]
    setting = care.setting(time, named or sampled)
    background = with_history(setting, history, record, time, care.site)
    if not named and (care.icu or care.onsets):
        background = background._replace(sampled=sole_site(samples, time))
    isolates = _first_isolates(group)
    tally[REPEATS] += len(group) - len(isolates)
    is_in_icu = bool(care.icu_since(time)) or any(abs(one - time) <= _NEARBY for one in care.onsets)
    ungraded = {(_key(one), drug) for one in group for drug in one.ungraded}
    if ungraded:
        ungraded -= {(key, drug) for key, traits in isolates for drug, _ in traits.results}
    return Episode(
        record.subject_id, time, isolates, background, bool(named), is_in_icu, frozenset(ungraded)
    )


def _first_isolates(group: list[Isolate]) -> tuple[FirstIsolate, ...]:
    """Each organism's first tested isolate. Two strains in one sample count as their worst."""
    found, named = [], [one.organism for one in group if one.organism]
    for key in dict.fromkeys(map(_key, group)):
        alike = [one for one in group if _key(one) == key]
        first = next((one for one in alike if one.tested), alike[0])
        taken = first.sample.time, first.sample.specimen  # however each row spells the specimen
        twins = [one.traits for one in alike if (one.sample.time, one.sample.specimen) == taken]
        organism, rules, results = twins[0][:3]
        if len(twins) > 1:
            rules = frozenset(rule for one in twins for rule in one.named)
            pairs = (pair for one in twins for pair in one.results)
            worst_last = sorted(pairs, key=lambda pair: RESULTS.index(pair[1]))
            results = frozenset(dict(worst_last).items())
        if results or not (organism and any(other.explains(organism) for other in named)):
            found.append(FirstIsolate(key, Traits(organism, rules, results)))
    return tuple(found)
