"""The facts from cultures: what grew, now and before, and whether it explains the illness."""

from collections.abc import Sequence
from datetime import datetime

from febris.display.prose import duration, listing
from febris.events.vocabulary.drugs import is_antibacterial
from febris.sepsis.formulary.spectrum import covering_sets
from febris.sepsis.microbiology.cultures import (
    microbiology_rows,
    samples_of,
    says_something,
)
from febris.sepsis.microbiology.isolates import Isolate, Sample, grown
from febris.sepsis.microbiology.organisms import Role, SpecimenRole
from febris.sepsis.microbiology.resistance import resistance_markers
from febris.sepsis.patient.fact_names import Evidence, NamedFacts
from febris.sepsis.patient.infection import is_colonisation
from febris.sepsis.situation import Situation
from febris.sepsis.situation.pathogens import DAY, Pathogen, growth_facts, is_blood

_BACTERAEMIA_LASTS = 5 * DAY


def found_facts(situation: Situation) -> NamedFacts:
    """`found:` goes before anything that any test has found, whether or not it needs cover."""
    named = NamedFacts()
    for isolate in reversed(situation.isolates):
        if isolate.organism and not is_colonisation(isolate, situation.record):
            evidence = Evidence(grown(isolate), isolate.sample.time, isolate)
            is_spinal = isolate.sample.specimen.source == "cns"
            for prefix in ("found", "csf") if is_spinal else ("found",):
                named |= {f"{prefix}:{group}": evidence for group in isolate.organism.lineage}
            if isolate.needs_cover:
                named["sterile_site" if isolate.sample.specimen.is_sterile else "growth"] = evidence
    for sample in situation.snapshot.samples:
        is_screen = sample.specimen.role is SpecimenRole.SCREEN
        if _is_awaited(situation, sample) and (is_blood(sample) or is_screen):
            name = "blood_pending" if is_blood(sample) else "screen_pending"
            named[name] = Evidence("a pending culture", sample.time)
    return named


def pathogen_facts(situation: Situation, pathogens: Sequence[Pathogen]) -> NamedFacts:
    named = NamedFacts()
    for pathogen in reversed(pathogens):
        isolate, state = pathogen.isolate, () if pathogen.is_worked_up else ("untested",)
        evidence = Evidence(grown(isolate), pathogen.sampled[-1], isolate)
        named |= dict.fromkeys(growth_facts(isolate, situation.site, *state), evidence)
    in_blood = named.get("blood")
    if in_blood and in_blood.time and situation.at - in_blood.time <= _BACTERAEMIA_LASTS:
        named["bacteraemia"] = in_blood
    groups = {
        "pathogen": pathogens,
        "uncovered": [one for one in pathogens if not one.is_covered],
        "specialist_pathogen": [one for one in pathogens if one.specialist_row],
    }
    for name, group in groups.items():
        if group:
            named[name] = Evidence(listing(grown(one.isolate) for one in group))
    if persisting := [one for one in pathogens if one.persists_days]:
        days = max(one.persists_days or 0 for one in persisting)
        names = listing(grown(one.isolate) for one in persisting)
        description = f"{names} still grew after {days:.0f} days of an active drug"
        named["persistent"] = Evidence(description)
    return named


def earlier_facts(situation: Situation, pathogens: Sequence[Pathogen]) -> NamedFacts:
    """`had:` for what grew before or is only carried, `clear:` for a negative screen."""
    policy, current = situation.policy, {one.isolate.organism for one in pathogens}
    oldest, since = situation.at - policy.history, situation.snapshot.since
    rows = [
        row
        for row in microbiology_rows(situation.record)
        if row.time and oldest <= row.time < since and says_something(row, situation.site)
    ]
    samples = samples_of(rows, situation.site) if rows else []
    isolates = [one for sample in samples for one in sample.isolates]
    isolates += [one for one in situation.isolates if one.organism not in current]
    isolates += [one for one in situation.isolates if not one.needs_cover]
    named = NamedFacts()
    # Of several isolates that show one fact, the newest with susceptibility results stands.
    for isolate in sorted(isolates, key=lambda one: (bool(one.results), one.sample.time)):
        time = isolate.sample.time
        evidence = Evidence(f"{grown(isolate)} {duration(situation.at - time)} ago", time, isolate)
        named |= {f"had:{name}": evidence for name in _groups_and_markers(isolate, situation)}
    for sample in situation.snapshot.samples:
        for marker in sample.ruled_out if situation.at - sample.time <= policy.lookback else ():
            # A screen does not undo what grew in the same week.
            had = named.get(f"had:{marker}")
            if had is None or (had.time and sample.time - had.time > policy.lookback):
                named[f"clear:{marker}"] = Evidence("a negative screen", sample.time)
    if situation.has_local_rates and situation.cover.risk_of("mrsa") < policy.rare_resistance:
        named["rare:mrsa"] = Evidence("the local antibiogram")
    return named


def _groups_and_markers(isolate: Isolate, situation: Situation) -> tuple[str, ...]:
    organism = isolate.organism
    if organism is None or not (isolate.role is Role.PATHOGEN or organism.is_a("mould")):
        return ()
    if organism.is_a("non_fermenter"):
        return organism.lineage  # Its own results say what it needs, and no marker does.
    return (*organism.lineage, *sorted(resistance_markers(isolate.traits, situation.site)))


def _is_awaited(situation: Situation, sample: Sample) -> bool:
    return sample.is_pending and situation.hours_since(sample.time) < situation.policy.culture_hours


class Cultures:
    """The samples that were taken for this infection."""

    def __init__(self, situation: Situation, pathogens: list[Pathogen], is_stable: bool) -> None:
        self._situation, self._pathogens = situation, pathogens
        start = min(situation.infection.began, situation.at) - 2 * DAY
        self._samples = [
            one for one in situation.snapshot.samples if one.time >= start and one.specimen.counts
        ]
        # Later cultures, taken to see the blood clear or for a fever, hold nothing up.
        first = [one for one in self._samples if one.time - self._samples[0].time <= DAY]
        self._is_pending = any(_is_awaited(situation, one) for one in first)
        self._causes = [one for one in pathogens if self._is_proof(one, is_stable)]
        if any(one.role is None and one.sample.specimen.counts for one in situation.isolates):
            self._causes = []

    def _is_proof(self, pathogen: Pathogen, is_stable: bool) -> bool:
        """Whether it can stand for the whole infection."""
        situation, sample = self._situation, pathogen.isolate.sample
        if not pathogen.is_bacterium:
            # A fungus may have come with bacteria, so it ends no antibacterial in the first days.
            is_early = situation.hours_on(situation.treatment) < situation.policy.first_review_hours
            if is_early and any(is_antibacterial(d, situation.site) for d in situation.treating):
                return False
            offered = situation.formulary.offered
            if not covering_sets(pathogen.isolate.traits, offered, situation.site):
                return False
        blood = [
            one
            for one in situation.snapshot.samples
            if (is_blood(one) or not one.specimen.key) and not one.isolates
            if one.time <= pathogen.sampled[0] + DAY
        ]
        if not is_blood(sample) and any(_is_awaited(situation, one) for one in blood):
            return False
        # In an unstable patient, sputum or urine alone proves too little.
        return is_stable or sample.specimen.is_sterile or bool(blood)

    def cause_of(self, source: str) -> list[Pathogen]:
        return [one for one in self._causes if one.explains(source)]

    def is_negative(self, source: str) -> bool:
        """From blood or from the source. Blood says too little of the lung and the spinal fluid."""
        return not self._is_pending and any(
            sample.specimen.source == source or (is_blood(sample) and source not in ("lung", "cns"))
            for sample in self._samples
            if not sample.is_pending and not any(one.needs_cover for one in sample.isolates)
            if all(one.role is not None for one in sample.isolates)
        )

    def flags(self) -> dict[str, object]:
        situation, source = self._situation, self._situation.infection.source
        causes, ended = self.cause_of(source), situation.treatment.ended or datetime.max - DAY
        in_blood = [one for one in self._pathogens if is_blood(one.isolate.sample)]
        return {
            "cultures_taken": self._samples,
            "cultures_pending": self._is_pending,
            "cultures_negative": self.is_negative(source),
            "blood_negative": self.is_negative("unknown"),
            "unclear_culture": any(one.leftover or one.role is None for one in situation.isolates),
            "cause_known": causes,
            "cause_proven": any(one.isolate.sample.specimen.is_sterile for one in causes),
            "explained": causes and all(one.is_worked_up for one in self._pathogens),
            "cleared": in_blood and all(one.clearance for one in in_blood),
            "new_signs": situation.infection.began > ended
            or any(
                is_blood(one) and one.time > ended + DAY / 2 and _is_awaited(situation, one)
                for one in self._samples
            ),
        }
