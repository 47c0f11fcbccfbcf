"""What a patient brings to an infection: cultures, screens, antibiotics and days in hospital.

Learning and advice both read it here, so that a risk factor means the same in each.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from math import log
from typing import NamedTuple

from febris.display.prose import counted, in_sentence
from febris.events.record import Record
from febris.events.schema import Kind
from febris.events.vocabulary.drugs import antibiotics, is_antibacterial
from febris.sepsis.microbiology.cultures import Isolate, Sample, grown
from febris.sepsis.microbiology.organisms import Role, SpecimenRole
from febris.sepsis.microbiology.resistance import Traits, marker_label, resistance_markers
from febris.sepsis.patient.history import Snapshot
from febris.sepsis.patient.infection import Infection
from febris.site import Site

DAY = timedelta(days=1)
_REMEMBERED_DAYS = 730
_CULTURE_HALF_LIFE, _NEGATIVE_HALF_LIFE = 240, 45  # days
_DRUG_HALF_LIFE, _FRESH_DRUG_HALF_LIFE = 90, 20
_OWN_TREATMENT = 2 * DAY  # A drug begun this shortly before is for this infection.
_OPEN_COURSE = 7 * DAY
_BESIDE_A_CULTURE = {"screen_positive": "confirmed", "screen_negative": "cleared"}
_MOST_RETURNING = 3
_USUAL_STAY_DAYS = 7


class Cause(NamedTuple):
    """A fact of the record, to name in an explanation."""

    what: str
    days_before: float = 0

    def __str__(self) -> str:
        if self.days_before < 2:
            return self.what
        return f"{self.what} {counted(round(self.days_before), 'day')} before"


class RiskFactor(NamedTuple):
    name: str  # a kind, and perhaps its key, as in `took:vancomycin`
    strength: float = 1
    cause: Cause | None = None  # The source and the onset have none.


class Earlier(NamedTuple):
    """An isolate that may have come back."""

    traits: Traits
    source: str | None
    cause: Cause


class Background(NamedTuple):
    """All that the chance of cover depends on."""

    source: str
    onset: str
    factors: tuple[RiskFactor, ...]
    earlier: tuple[Earlier, ...] = ()
    sampled: str | None = None  # the one site that was sampled beside the blood
    grown: tuple[tuple[Traits, str], ...] = ()  # this infection's bacteria, each in words too

    @property
    def causes(self) -> list[Cause]:
        return list(dict.fromkeys(one.cause for one in self.factors if one.cause))

    def without(self, *causes: Cause) -> "Background":
        return self._replace(
            factors=tuple(one for one in self.factors if one.cause not in causes),
            earlier=tuple(one for one in self.earlier if one.cause not in causes),
        )


def background_of(patient: Snapshot, infection: Infection) -> Background:
    screens = [sample for sample in patient.samples if not sample.specimen.counts]
    background = with_history(
        setting_of(infection.source, infection.is_hospital_onset, infection.hospital_days),
        [*patient.earlier_samples, *screens],
        patient.record,
        infection.began,
        patient.site,
    )
    known = {}
    for isolate in (one for sample in patient.samples for one in sample.isolates):
        if is_pathogen(isolate):
            traits = isolate.traits.at(infection.source)
            known[traits.organism, traits.named, traits.results] = traits, _what_is_known(isolate)
    open_samples = (sample for sample in patient.samples if not sample.is_negative)
    sampled = sole_site(open_samples, infection.began) if infection.source == "unknown" else None
    return background._replace(sampled=sampled, grown=tuple(known.values()))


def is_pathogen(isolate: Isolate) -> bool:
    """A bacterium that is taken to cause an infection."""
    return isolate.needs_cover and isolate.role is not Role.NON_BACTERIAL


def _what_is_known(isolate: Isolate) -> str:
    if isolate.role is Role.STAIN:
        return f"a stain showing {grown(isolate)}"
    return f"the susceptibility results of {grown(isolate)}" if isolate.tested else grown(isolate)


def sole_site(samples: Iterable[Sample], began: datetime) -> str | None:
    near = (one.specimen for one in samples if abs(one.time - began) <= DAY)
    sites = {specimen.source for specimen in near if specimen.counts and specimen.source}
    return sites.pop() if len(sites) == 1 else None


def setting_of(source: str, is_hospital_onset: bool | None, days: float | None) -> Background:
    onset = {True: "hospital", False: "community", None: "unknown"}[is_hospital_onset]
    factors = [RiskFactor(f"onset:{onset}"), RiskFactor(f"source:{source}")]
    if is_hospital_onset and days:
        strength = log(min(max(round(days), 2), 60) / _USUAL_STAY_DAYS)
        stayed = Cause(f"{counted(round(days), 'day')} in hospital")
        factors.append(RiskFactor("hospital_days", strength, stayed))
    return Background(source, onset, tuple(factors))


def with_history(
    setting: Background, samples: Sequence[Sample], record: Record, began: datetime, site: Site
) -> Background:
    """With these earlier samples and screens, given oldest first, and the record's antibiotics."""
    factors = {one.name: one for one in setting.factors}
    earlier: list[Earlier] = []

    def note(name: str, strength: float, cause: Cause | None) -> None:
        """Of several facts that show one factor, the strongest stands."""
        if name not in factors or strength > factors[name].strength:
            factors[name] = RiskFactor(name, strength, cause)

    for sample in reversed(samples):
        if (days := max((began - sample.time) / DAY, 0)) > _REMEMBERED_DAYS:
            continue
        for marker in sorted(sample.ruled_out, reverse=True):
            if f"screen_positive:{marker}" not in factors:  # A later positive one cancels it.
                cause = Cause(f"a negative {marker_label(marker, site)} screen", days)
                note(f"screen_negative:{marker}", 0.5 ** (days / _NEGATIVE_HALF_LIFE), cause)
        for isolate in reversed(sample.isolates):
            if isolate.role in (Role.PATHOGEN, None):
                traits = isolate.traits
                markers = sorted(resistance_markers(traits, site))
                cause = Cause(_described(isolate, markers, site), days)
                for name, strength in _signs(traits, markers, sample.specimen.counts).items():
                    note(name, strength * 0.5 ** (days / _CULTURE_HALF_LIFE), cause)
                if sample.specimen.counts and isolate.organism:
                    _add_earlier(earlier, Earlier(traits, sample.specimen.source, cause))
    # Two signs of one carriage say less than each alone would, which a site can learn.
    for one in list(factors.values()):
        kind, _, marker = one.name.partition(":")
        if kind in _BESIDE_A_CULTURE and (had := factors.get(f"had:{marker}")):
            note(f"{_BESIDE_A_CULTURE[kind]}:{marker}", one.strength * had.strength, one.cause)
    for one in _antibiotic_factors(record, began, site):
        note(*one)
    return setting._replace(factors=tuple(factors.values()), earlier=tuple(earlier))


def _signs(traits: Traits, markers: list[str], is_infection: bool) -> dict[str, float]:
    """The risk factors that an isolate shows, each with its strength on the day."""
    names = [f"{'had' if is_infection else 'screen_positive'}:{marker}" for marker in markers]
    if traits.organism:
        # A screen for one resistance says little of the organism's other strains.
        verb = "grew" if is_infection else "carried_resistant" if markers else "carried"
        names.append(f"{verb}:{traits.organism.key}")
    if is_infection:
        names.append("earlier_infection")
    resisted = sorted(drug for drug, result in traits.results if result == "R")
    return dict.fromkeys(names, 1.0) | {f"resisted:{drug}": 1 / len(resisted) for drug in resisted}


def _described(isolate: Isolate, markers: list[str], site: Site) -> str:
    """Such as "E. coli (urine, ESBL)", or "a positive MRSA screen"."""
    labels = [marker_label(marker, site) for marker in markers]
    if labels and isolate.sample.specimen.role is SpecimenRole.SCREEN:
        return f"a positive {labels[0]} screen"
    unsaid = [label for label in labels if label.casefold() not in isolate.name.casefold()]
    return f"{grown(isolate).removesuffix(')')}, {', '.join(unsaid)})" if unsaid else grown(isolate)


def _add_earlier(earlier: list[Earlier], one: Earlier) -> None:
    """Each organism's latest isolate, unless only an older one has results."""
    for index, other in enumerate(earlier):
        if other.traits.organism == one.traits.organism:
            if not other.traits.results and not other.traits.named:
                earlier[index] = one
            return
    if len(earlier) < _MOST_RETURNING:
        earlier.append(one)


def _antibiotic_factors(record: Record, began: datetime, site: Site) -> Iterator[RiskFactor]:
    for drug in record.codes_of(Kind.ANTIBIOTIC):
        rows = record.span(drug)
        cells = (record.columns[name][rows].tolist() for name in ("time", "end_time", "route"))
        ends = [
            end or start + _OPEN_COURSE
            for start, end, route in zip(*cells, strict=True)
            if start and began - start > _OWN_TREATMENT and route != "local"
        ]
        if not ends or not is_antibacterial(drug, site):
            continue
        if (days := max((began - max(ends)) / DAY, 0)) > _REMEMBERED_DAYS / 2:
            continue
        entry = antibiotics(site)[drug]
        cause = Cause(("earlier " if days < 2 else "") + in_sentence(entry.label), days)
        for name in ("antibiotics", f"took:{drug}", f"took_class:{entry.drug_class}"):
            yield RiskFactor(name, 0.5 ** (days / _DRUG_HALF_LIFE), cause)
        yield RiskFactor("antibiotics_lately", 0.5 ** (days / _FRESH_DRUG_HALF_LIFE), cause)
