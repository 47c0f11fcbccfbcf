"""Learning an antibiogram: from records to infections, and from infections to rates."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, partial

import msgspec
from threadpoolctl import threadpool_limits

from febris.display.console import warn
from febris.display.prose import in_sentence, some_of
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.record import RecordShard, record_shards
from febris.events.schema import Kind
from febris.events.vocabulary.drugs import antibiotics
from febris.io.database import text_list
from febris.io.workers import map_shards
from febris.sepsis.antibiogram.episodes import (
    UNRECOGNISED,
    Episode,
    FirstIsolate,
    LeftOut,
    episodes_in,
    patients_in,
)
from febris.sepsis.antibiogram.organism_rates import organism_rates
from febris.sepsis.antibiogram.patient_cover import Antibiogram
from febris.sepsis.antibiogram.rates import FEWEST_PATIENTS, Origin, Rates, set_aside_words
from febris.sepsis.antibiogram.site_model import SiteModel
from febris.sepsis.antibiogram.strains import Strains
from febris.sepsis.microbiology.policy import Policy
from febris.sepsis.microbiology.stated_results import RESULTS
from febris.site import SHIPPED, Site
from febris.sources import Records, open_source

_KINDS = frozenset({Kind.MICROBIOLOGY, Kind.ANTIBIOTIC, Kind.MARKER, Kind.DIAGNOSIS, Kind.STATIC})
_SHARD_PATIENTS = 500  # A laboratory's export has few rows for each.
_MOST_UNGRADED = 0.05  # Up to this share, leaving them out moves a rate by five points at most.
_MOST_AVERAGED = 300  # infections, for a syndrome's printed cover
_SEE_CHECK = "'febris check' shows what was read."


def learn_antibiogram(
    path: Records,
    options: ReadOptions | None = None,
    *,
    since: datetime | None = None,
    before: datetime | None = None,
) -> Antibiogram:
    """A site's rates, from the cultures of any source. Older cultures still count as history."""
    cultured = f"SELECT subject_id FROM events WHERE kind = '{Kind.MICROBIOLOGY}'"
    rows = f"(FROM events WHERE kind IN {text_list(_KINDS)} AND subject_id IN ({cultured}))"
    with open_source(path, replace(options or ReadOptions(), kinds=_KINDS)) as source:
        name = f"{source.reading.format} ({source.path.resolve().name})"
        shards = record_shards(source.connection, rows, source.site, _SHARD_PATIENTS)
        return learn_from_shards(shards, source.site, name, source.reading.simulated, since, before)


def learn_from_shards(
    shards: Iterable[RecordShard],
    site: Site,
    source: str,
    simulated: bool,
    since: datetime | None = None,
    before: datetime | None = None,
) -> Antibiogram:
    episodes, left_out = list[Episode](), LeftOut()
    for found, unused in map_shards(partial(episodes_in, site=site), shards):
        episodes += found
        left_out.add(unused)
    _warn_of_unknown_names(episodes, left_out)
    if not episodes:
        why = set_aside_words(+left_out.isolates) or _SEE_CHECK
        raise InputError(f"There is no dated culture in which bacteria grew in {source}. {why}")
    chosen = [e for e in episodes if (since or e.time) <= e.time < (before or datetime.max)]
    if not chosen:
        first, last = (edge(episode.time for episode in episodes) for edge in (min, max))
        raise InputError(
            f"There is no infection in those dates, only from {first:%Y-%m} to {last:%Y-%m}."
        )
    set_aside = left_out.isolates if len(chosen) == len(episodes) else None
    of_specimens = []
    if left_out.specimens:
        of_specimens.append(
            "Isolates from specimens that are not known count as infections: "
            f"{left_out.specimens.total():,}. If some are screens, resistance is overstated."
        )
    antibiogram = antibiogram_from(chosen, site, source, simulated, set_aside, of_specimens)
    cautions = antibiogram.learned_from.cautions if antibiogram.learned_from else ()
    if not any(one.cumulative for one in antibiogram.rates.organisms.values()):
        why = cautions[0] if len(cautions) > len(of_specimens) else _SEE_CHECK
        raise InputError(
            f"{source} gives no rates: no organism has S, I or R results for one drug in "
            f"{FEWEST_PATIENTS} patients. {why}"
        )
    for caution in cautions:
        warn(caution)
    return antibiogram


def _warn_of_unknown_names(episodes: Sequence[Episode], left_out: LeftOut) -> None:
    if left_out.results:
        names = some_of([name for name, _ in left_out.results.most_common()])
        warn(
            f"Results for drugs that are not known were not used: {left_out.results.total():,}, "
            f"for {names}. A site file can add their names."
        )
    if left_out.specimens:
        names = some_of([name for name, _ in left_out.specimens.most_common()])
        warn(f"The specimens {names} are not known. Say what they are with --dictionary.")
    unknown = sum(not one.traits.organism for episode in episodes for one in episode.isolates)
    if unknown := unknown + left_out.isolates[UNRECOGNISED]:
        warn(
            f"Isolates whose organism is not recognised count only by their own results: "
            f"{unknown:,}. A site file can add their names."
        )


def antibiogram_from(
    episodes: Sequence[Episode],
    site: Site = SHIPPED,
    source: str = "records",
    simulated: bool = False,
    set_aside: Mapping[str, int] | None = None,
    cautions: Sequence[str] = (),
) -> Antibiogram:
    """From any choice of infections, to test it on others. With none, the published."""
    if not episodes:
        return Antibiogram.published(site)
    episodes, of_grades = _graded(episodes, site)
    episodes.sort(key=lambda episode: (episode.time, episode.subject_id))
    period = "%Y-%m" if (patients := patients_in(episodes)) >= FEWEST_PATIENTS else "%Y"
    origin = Origin(
        source=source,
        simulated=simulated,
        patients=patients,
        infections=len(episodes),
        isolates=sum(len(episode.isolates) for episode in episodes),
        first_month=format(episodes[0].time, period),
        last_month=format(episodes[-1].time, period),
        set_aside={reason: count for reason, count in sorted((set_aside or {}).items()) if count},
        cautions=(*of_grades, *cautions),
    )
    with threadpool_limits(1):  # The matrices are small, and threads only get in each other's way.
        model = SiteModel(episodes, Strains(organism_rates(episodes, site), site))
    syndromes, seen = model.syndromes()
    antibiogram = Antibiogram(Rates(origin, syndromes, model.factors(), model.organisms()))
    for key, own in seen.items():
        chosen, named = own[:: -(-len(own) // _MOST_AVERAGED)], key.partition(",")[0]
        backgrounds = [one.background._replace(source=named, sampled=None) for one in chosen]
        cover = antibiogram.average_cover(backgrounds, len(own), site)
        syndromes[key] = msgspec.structs.replace(syndromes[key], cover=cover)
    return antibiogram


def _graded(episodes: Sequence[Episode], site: Site) -> tuple[list[Episode], list[str]]:
    """The infections with every result as S or R, and what a reader must be told of that.

    I is R, but S where it all but replaces S: it is then EUCAST's wild type, at a high dose.
    Results that have only an MIC are seldom a fair sample, so where they are many, that drug's
    other results for the organism are dropped too.
    """
    counts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)  # by organism
    for key, traits in (one for episode in episodes for one in episode.isolates):
        counts[key].update(traits.results)
    # By organism: what each drug and result becomes, if it changes.
    changes: dict[str, dict[tuple[str, str], str | None]] = defaultdict(dict)
    for key, own in counts.items():
        for drug in (drug for drug, result in own if result == "I"):
            is_wild = own[drug, "I"] >= max(4 * own[drug, "S"], FEWEST_PATIENTS)
            changes[key][drug, "I"] = "S" if is_wild or Policy.of(site).intermediate_covers else "R"
    ungraded, dropped = Counter(pair for episode in episodes for pair in episode.ungraded), set()
    for (key, drug), count in ungraded.items():
        if count > _MOST_UNGRADED * (count + sum(counts[key][drug, one] for one in RESULTS)):
            changes[key] |= {(drug, result): None for result in RESULTS}
            dropped.add(in_sentence(antibiotics(site)[drug].label))

    @cache  # Equal isolates become one object, which every later look-up finds at once.
    def regraded(one: FirstIsolate) -> FirstIsolate:
        if changes[one.key].keys().isdisjoint(one.traits.results):
            return one
        pairs = ((drug, changes[one.key].get((drug, was), was)) for drug, was in one.traits.results)
        results = frozenset((drug, result) for drug, result in pairs if result)
        return FirstIsolate(one.key, one.traits._replace(results=results))

    told = f"Results with only an MIC or a zone were not used: {ungraded.total():,}."
    if dropped:
        told += (
            f" They would bias the rates of {some_of(sorted(dropped), 30)}, so for each organism "
            f"with over {_MOST_UNGRADED:.0%} of such results that drug has no local rate."
        )
    cautions = [f"{told} Export S, I or R beside each."] if ungraded else []
    return [replace(one, isolates=tuple(map(regraded, one.isolates))) for one in episodes], cautions
