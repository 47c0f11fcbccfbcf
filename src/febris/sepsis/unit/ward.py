"""The unit at a glance: every current patient, with the urgent first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from febris.display.prose import duration, excerpt, some_of
from febris.errors import InputError, explained
from febris.events.checking.times import moment
from febris.events.options import ReadOptions
from febris.events.record import Record, records
from febris.io.database import define, literal, load_sql, one_of
from febris.io.stamps import file_stamp
from febris.sepsis.advice.decision import Brief, Decision, Drugs, advise_batch, snapshot_of
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.forecaster import Forecaster
from febris.sepsis.patient.chart import CARE_CODES, CARE_KINDS
from febris.sepsis.patient.definitions import definitions
from febris.sepsis.situation import Situation
from febris.sepsis.unit.bed import Bed, Notice, Priority, has_sign_of_infection
from febris.sepsis.unit.clock import charted_hours, later_rows, wall_clock, ward_time
from febris.sepsis.unit.log import AdviceLog, Round
from febris.sepsis.unit.statements import with_statements
from febris.sources import Records, Source, open_source

VANISHED = "No longer in the source's current records, with no discharge."
NOTICE = timedelta(hours=24)  # for which a patient who has vanished stays on the list
_IS_CARE = f"({one_of('kind', CARE_KINDS)} OR {one_of('code', [*CARE_CODES, 'susceptibility'])})"
_MARGIN = timedelta(days=7)
_STALE = timedelta(hours=4)  # an estimate of how long a unit's feed may be silent


@dataclass(frozen=True)
class WardList:
    at: datetime
    beds: Sequence[Bed]
    later_rows: Mapping[str, str] = field(default_factory=dict)  # in words, by patient
    departed: frozenset[str] = frozenset()  # by a discharge or death on record
    lapsed: frozenset[str] = frozenset()  # still in the source, and long uncharted
    fed_at: datetime | None = None  # when the feed last moved; None if the time was asked for
    has_broken_row: bool = False
    last_round: Round | None = None
    log_problem: str | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.at, self.beds))

    def with_beds(self, beds: Iterable[Bed]) -> Self:
        return replace(self, beds=sorted(beds, key=_place))

    @property
    def present(self) -> list[str]:
        return [bed.subject_id for bed in self.beds if not bed.is_missing]

    @property
    def simulation_notice(self) -> str | None:
        notices = (bed.advice.simulation_notice for bed in self.beds if bed.advice)
        notice = next(filter(None, notices), None)
        return notice and notice.replace("This patient is", "Patients are")

    @property
    def trained_on(self) -> str:
        return next((bed.advice.trained_on for bed in self.beds if bed.advice), "")

    @property
    def feed_age(self) -> timedelta | None:
        return max(datetime.now() - self.fed_at, timedelta()) if self.fed_at else None

    @property
    def stale_notice(self) -> str | None:
        if (age := self.feed_age) is None or age < _STALE:
            return None
        return (
            f"The feed has had nothing new for {duration(age)}. The advice, and every time such "
            f"as “3 h ago”, is as of {self.at:%Y-%m-%d %H:%M}."
        )

    @property
    def warnings(self) -> list[str]:
        """What is amiss with the list as a whole."""
        warnings = [self.stale_notice, self.log_problem]
        if self.has_broken_row:
            warnings.append("A row of the source has no code. The export may be cut short.")
        if missing := [excerpt(bed.subject_id) for bed in self.beds if bed.is_missing]:
            names = some_of(missing, written=str)
            warnings.append(f"Gone with no discharge: {names}. The export may be cut short.")
        listed = {bed.subject_id for bed in self.beds}
        if others := [f"{excerpt(s)} ({r})" for s, r in self.later_rows.items() if s not in listed]:
            names = some_of(others, 3, str)
            warnings.append(f"Not listed, with rows dated after the ward's time: {names}.")
        return list(filter(None, warnings))


def ward(
    path: Records,
    model: Forecaster | str | Path | None = None,
    at: str | datetime | None = None,
    options: ReadOptions | None = None,
    *,
    antibiogram: Antibiogram | str | Path | None = None,
    drugs: Drugs | None = None,
    log: AdviceLog | str | Path | None = None,
) -> WardList:
    """The patients in the unit at `at`, by default at the last time anyone in it was seen to.

    A `log` remembers the advice, and supplies the responses and what clinicians have stated.
    """
    brief = Brief.opened(model, antibiogram, drugs)
    log = AdviceLog(log) if isinstance(log, str | Path) else log
    time, options = moment(at, brief.reading(options or ReadOptions()))
    # In a small unit one bed is a large share, and a stray row must not hide every bed.
    options = replace(options, tolerated_share=0.5, tolerated_without_id=10)
    # Those who left long ago are dropped before their values are checked, which takes most time.
    days = definitions(options.site).longest_gap_hours / 24 + _MARGIN.days
    with open_source(path, replace(options, recent=(days, time))) as source:
        if time or _shows_the_unit(source):
            return _listed(source, brief, time, log)
    with open_source(path, options, quiet=True) as source:
        return _listed(source, brief, None, log)


def _listed(source: Source, brief: Brief, at: datetime | None, log: AdviceLog | None) -> WardList:
    wall = wall_clock(source.timezone)
    if (now := at or ward_time(charted_hours(source.connection), wall)) is None:
        raise InputError(f"{source.path} has no dated measurement, culture, treatment or stay.")
    brief.formulary(source.site)  # A wrong drug or table is refused for all, not bed by bed.
    later = {} if at else _later_rows(source, now)
    present, departed, lapsed = _census(source, now, keeps_later=at is not None)
    beds = []
    for record in present:
        # Without a time, treatment on the very last row counts, as in any advice.
        cut = None if at is None and record.last_time == now else now
        rows = later.get(record.subject_id)
        notices = (Notice(f"Not used, as dated after the ward's time: {rows}."),) if rows else ()
        beds.append(Bed(record.subject_id, record, cut, feed_notices=notices))
    # A feed is as old as its newest row, or as its files if its dates lie ahead.
    fed_at = None if at else min(datetime.now() - (wall - now), _written_at(source.path))
    has_broken_row = "" in source.reading.tally.unreadable
    listed = WardList(now, beds, later, departed, lapsed, fed_at, has_broken_row)
    if log:
        with suppress(OSError, InputError):  # told when the advice cannot be logged either
            listed = replace(listed, beds=[*beds, *(() if at else _vanished(listed, log))])
            log.note_feed(now, listed.present)
    return assessed(listed, brief, log)


def _vanished(listed: WardList, log: AdviceLog) -> Iterator[Bed]:
    """Those whom the log has on the list lately, and of whom the source no longer tells."""
    accounted_for = listed.departed.union(listed.present, listed.lapsed)
    for subject, seen in log.listed_since(listed.at - NOTICE).items():
        if subject not in accounted_for:
            problem = f"{VANISHED} Last listed at {seen:%Y-%m-%d %H:%M}."
            yield Bed(subject, problem=problem, is_missing=True)


def assessed(listed: WardList, brief: Brief, log: AdviceLog | None) -> WardList:
    """Each bed with its advice, and with what the log holds of it.

    Advice is worked out again only where a statement has come or gone.
    """
    if log:
        try:
            stated = [_with_statements(bed, log, listed.at) for bed in listed.beds]
            listed = listed.with_beds(_with_advice(stated, brief))
            remembered = listed.with_beds(_remembered(listed.beds, brief, log))
            return replace(remembered, last_round=log.last_round(), log_problem=None)
        except Exception as error:
            cause = f"{error}." if isinstance(error, OSError) else explained(error)
            told = f"This advice is not in the log, and may lack responses. {cause}"
            listed = replace(listed, log_problem=told)
    return listed.with_beds(_with_advice(listed.beds, brief))


def _with_statements(bed: Bed, log: AdviceLog, at: datetime) -> Bed:
    statements = tuple(log.statements(bed.subject_id, at))
    if statements == bed.statements or bed.record is None:
        return bed
    return replace(bed, statements=statements, situation=None, advice=None, problem=None, items=())


def _with_advice(beds: Sequence[Bed], brief: Brief) -> list[Bed]:
    """Together, so that forecasts are made at once. One patient's failure is theirs alone."""
    done = [bed for bed in beds if bed.situation or bed.problem]
    try:
        return done + _advised([bed for bed in beds if bed not in done], brief)
    except Exception as error:
        if len(beds) > 1:
            return [one for bed in beds for one in _with_advice([bed], brief)]
        return [replace(bed, problem=explained(error)) for bed in beds]


def _advised(beds: Sequence[Bed], brief: Brief) -> list[Bed]:
    seen, cases = list[Bed](), dict[int, Decision]()
    for place, bed in enumerate(beds):
        assert bed.record is not None
        snapshot = snapshot_of(with_statements(bed.record, bed.statements), bed.at, brief.model)
        situation = Situation(snapshot, brief.formulary(snapshot.site), brief.antibiogram)
        seen.append(replace(bed, situation=situation))
        # Advice is for an infection, so without a sign of one nobody is told to start a drug.
        if situation.running or situation.therapy.gut_only or has_sign_of_infection(situation):
            cases[place] = Decision(snapshot, brief)
    for place, advice in zip(cases, advise_batch(cases.values(), brief.model), strict=True):
        seen[place] = replace(seen[place], situation=advice.situation, advice=advice)
    for bed in seen:
        bed.to_json()  # So that it cannot fail later, when the list is shown or logged.
    return seen


def _remembered(beds: Sequence[Bed], brief: Brief, log: AdviceLog) -> list[Bed]:
    advices = [bed.advice for bed in beds if bed.advice]
    items = iter(log.remember(advices, brief.model, brief.antibiogram))
    return [replace(bed, items=tuple(next(items))) if bed.advice else bed for bed in beds]


def _shows_the_unit(source: Source) -> bool:
    """Whether the patients of its last weeks are all that it has, or a busy unit.

    Otherwise its last dates may be mistyped, and the real patients have been dropped.
    """
    [(rows, is_busy)] = source.connection.sql(
        "SELECT (SELECT count(*) FROM events), "
        "count(DISTINCT subject_id) > 2 AND count(DISTINCT time::DATE) > 2 FROM events "
        f"WHERE {_IS_CARE} AND time > (SELECT max(time) FROM events) - to_days({_MARGIN.days})"
    ).fetchall()
    return bool(is_busy or rows >= source.reading.codes.total())


def _later_rows(source: Source, at: datetime) -> dict[str, str]:
    rows = defaultdict(list)
    for subject, code, time in later_rows(source.connection, at):
        rows[subject].append(f"{excerpt(code).replace('_', ' ')} of {time:%Y-%m-%d %H:%M}")
    return {subject: some_of(told, 3, str) for subject, told in rows.items()}


def _census(
    source: Source, at: datetime, keeps_later: bool
) -> tuple[list[Record], frozenset[str], frozenset[str]]:
    """The records of those in the unit, and the ids of the departed and of the lapsed."""
    rules, reading, connection = definitions(source.site), source.reading, source.connection
    time = f"TIMESTAMP {literal(at.isoformat())}"
    query = load_sql(
        "sepsis/unit/in_unit",
        at=time,
        is_care=_IS_CARE,
        # In a hospital's database, a patient with no admission to the unit is on another ward.
        takes_unmarked=reading.format == "events" or "icu_admission" not in reading.tally.codes,
        stay_gap=rules.stay_gap_hours * 3600,
        longest_gap=rules.longest_gap_hours * 3600,
    )
    patients = define(connection, query, "TABLE")
    departed, lapsed = (
        frozenset(row[0] for row in connection.sql(f"FROM {patients} WHERE {which}").fetchall())
        for which in ("has_left", "NOT is_recent")
    )
    # Only these rows leave the database, however many patients have gone home.
    rows = (
        f"(FROM events SEMI JOIN (FROM {patients} WHERE is_recent AND NOT has_left) "
        f"USING (subject_id) WHERE {keeps_later} OR coalesce(time <= {time}, true))"
    )
    present = records(connection, rows, source.site)
    return [replace(record, timezone=source.timezone) for record in present], departed, lapsed


def _written_at(path: Path) -> datetime:
    """For a table in memory, now."""
    times = [datetime.fromtimestamp(modified / 1e9) for _, modified, *_ in file_stamp(path)]
    return max(times, default=datetime.now())


def _place(bed: Bed) -> tuple[object, ...]:
    worst = min((alert.rank for alert in bed.alerts), default=None)
    return list(Priority).index(bed.priority), worst is None, worst, bed.subject_id
