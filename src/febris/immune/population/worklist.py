"""From a population's answers to a worklist, with the last list and the clinic's reviews.

Nobody leaves the list without a reason, and a review covers only what its reviewer was shown.
"""

from collections.abc import Iterator, Mapping
from datetime import date, datetime, time
from pathlib import Path
from typing import NamedTuple

from febris.display.prose import counted, percent, quoted, some_of
from febris.errors import InputError
from febris.events.record import Record
from febris.events.vocabulary.variables import folded
from febris.immune.child.alerts import ADULT_AGE
from febris.immune.child.assessment import Assessment
from febris.immune.child.file import DAY, ILLNESS_START, seconds
from febris.immune.patient import assess
from febris.immune.population.profiles import CodedPopulation, double, id_table
from febris.immune.population.reviews import (
    DIAGNOSED,
    FORMULA,
    OPEN,
    REFERRED,
    STATUSES,
    Label,
    Shown,
    find_columns,
    id_in,
    strangers_named,
)
from febris.immune.population.scoring import MOST_REASONS, score
from febris.io.database import Connection, define, store, text_list

# These five are estimates.
RISEN = 1.5  # times the odds at the last screen
_LEAST_NEW_RATIO = 2  # a cold or an ear infection reopens nothing
OVERDUE_DAYS, URGENT_OVERDUE_DAYS = 90, 14  # after a referral with no outcome
_HAND_OVER_YEARS = 1  # for so long after turning 18, a flagged patient is listed
_STRAY_SHARE = 0.01  # of patients, whose last date may be a slip that lies far ahead
_NOTES = ("subject_id", "status", "review", "review_covers", "since_review", "why_lower")


class PreviousRow(NamedTuple):
    """A child's row of the previous list. A cell is None where that list had no such column."""

    previous_risk: float | None
    previous_alerts: list[str]
    was_listed: bool
    last_seen: date | None
    standing: str | None
    change: str | None
    reasons: str | None
    evidence: str | None
    review: str | None
    review_covers: str | None

    def knows(self, review: Label) -> bool:
        """Whether the list was made with this review. One of release 0.2.0 shows only an effect."""
        if self.review:
            return self.review.startswith(str(review._replace(note=None, reviewer=None)))
        return self.standing in STATUSES or self.change == "reopened"


class Worklist:
    """Scores a population once. It can then be listed under any reviews."""

    def __init__(
        self, population: CodedPopulation, at: datetime | None = None, previous: Path | None = None
    ) -> None:
        self.population, self.at, self.answers = population, at, "immune_answers"
        self.connection, self._urgent = population.connection, population.tables.urgent_alerts
        self._previous = previous and _previous_list(self.connection, previous, self._urgent)
        population.find_patients(at)
        population.find_facts("immune_children")
        score(population)
        self.today = seconds(at) if at else _end_of_records(self.connection)
        self.warnings: list[str] = []  # about the reviews of the last `query`

    def query(self, reviews: Mapping[str, Label] | None, *, is_csv: bool = False) -> str:
        found, notes = None, None
        if self._previous or reviews is not None:
            found = self._remembered(reviews or {})
            columns = dict.fromkeys(_NOTES, "VARCHAR") | {"is_late": "BOOLEAN"}
            notes = store(self.connection, columns, list(self._notes(found, reviews or {})))
        return self.population.sql(
            "worklist",
            answers=self.answers,
            previous=self._previous,
            reviews=reviews is not None,
            found=found,
            notes=notes,
            at=self.at,
            today=double(self.today),
            risen=RISEN,
            adult_age=ADULT_AGE,
            hand_over_years=_HAND_OVER_YEARS,
            urgent_kinds=text_list(self._urgent),
            findings=self.population.slots.names_in_sql(),
            is_csv=is_csv,
            as_text=rf"regexp_replace(subject_id, '{FORMULA}', '''\1')",
        )

    def _remembered(self, reviews: Mapping[str, Label]) -> str:
        """A table of the children of the records who are reviewed, or were listed."""
        reviewed = f"FROM {id_table(self.connection, reviews)}"
        listed = f"UNION SELECT subject_id FROM {self._previous} WHERE was_listed"
        return define(
            self.connection,
            f"""SELECT subject_id, flagged OR has_emergency AS is_due
            FROM {self.answers} SEMI JOIN ({reviewed} {listed if self._previous else ""})
                USING (subject_id)""",
            "TABLE",
        )

    def _notes(self, found: str, reviews: Mapping[str, Label]) -> Iterator[dict[str, object]]:
        is_due = dict(self.connection.table(found).fetchall())
        self.warnings = list(_warnings(reviews, strangers=len(reviews.keys() - is_due.keys())))
        before: dict[str, PreviousRow] = {}
        if self._previous:
            query = f"FROM {self._previous} SEMI JOIN {found} USING (subject_id)"
            before = {s: PreviousRow(*cells) for s, *cells in self.connection.sql(query).fetchall()}
        settled = {s: review for s, review in reviews.items() if review.status != OPEN}
        covered = {s: mark.shown or _carried(mark, before.get(s)) for s, mark in settled.items()}
        dropped = {s for s, row in before.items() if row.was_listed and not is_due[s]}
        notes: dict[str, dict[str, object]] = {s: {"subject_id": s} for s in is_due}
        for record in self.population.records(dropped | {s for s in settled if is_due.get(s)}):
            subject, now = record.subject_id, self._assess(record, self.at)
            if subject in dropped:
                notes[subject]["why_lower"] = _why_lower(now, before[subject])
                continue
            review = settled[subject]
            shown = covered[subject] or self._inferred(record, now, review, before.get(subject))
            news = self._news(record, now, shown, review.status)
            covered[subject], notes[subject]["since_review"] = shown, "; ".join(news) or None
        for subject, note in notes.items():
            note["review"] = str(reviews[subject]) if subject in reviews else None
            if subject in settled:
                review, seen = settled[subject], covered[subject]
                note |= {"status": review.status, "review_covers": seen and str(seen)}
                note["is_late"] = review.status == REFERRED and self._is_late(review, seen)
            yield note

    def _is_late(self, referral: Label, shown: Shown | None) -> bool:
        made, today, now = referral.time or datetime.max, self.today, datetime.now()
        # Records whose dates were shifted lie ahead of the clock that stamped the mark.
        if referral.shown and referral.written and referral.written <= now and not self.at:
            made, today = referral.written, min(today, seconds(now))
        was_urgent = shown and not shown.names.isdisjoint(self._urgent)
        return today - seconds(made) > (URGENT_OVERDUE_DAYS if was_urgent else OVERDUE_DAYS) * DAY

    def _assess(self, record: Record, at: datetime | None) -> Assessment:
        return assess(record, at=at, network=self.population.network)

    def _inferred(
        self, record: Record, now: Assessment, review: Label, row: PreviousRow | None
    ) -> Shown:
        """What a reviewer saw whose mark does not say: the previous list, if it came first."""
        made = review.time or datetime.min
        is_first = row and not row.knows(review) and (row.last_seen or date.min) <= made.date()
        if row and is_first and row.evidence:
            return Shown.read(row.evidence)
        then = self._assess(record, made) if now.at and made < now.at else now
        names, risk = set(then.evidence.present), then.risk
        seen = then.at.date() if then.at else None
        if row and row.evidence:
            names &= Shown.read(row.evidence).names
        elif row:  # It names only the strongest findings.
            strongest = [fact.finding for fact in now.counted if fact.present][:MOST_REASONS]
            labels = {name: now.network.findings[name].label for name in strongest}
            names -= {name for name, label in labels.items() if label not in (row.reasons or "")}
        if row and is_first:
            names.update(row.previous_alerts)
            risk, seen = row.previous_risk or risk, row.last_seen or seen
        elif review.status == DIAGNOSED:
            # A result can arrive long after its date, so other marks never cover an alert by date.
            names.update(alert.kind for alert in then.alerts)
        return Shown(seen, risk, frozenset(names) - {""})

    def _news(self, record: Record, now: Assessment, shown: Shown, status: str) -> list[str]:
        """What puts a settled child back on the list. After a diagnosis, only an emergency."""
        until = datetime.combine(shown.last_seen, time.max) if shown.last_seen else None
        urgent = [alert.kind for alert in now.alerts if alert.urgent]
        seen = shown.names.intersection(urgent)
        if seen and until and now.at and now.at > until:
            # An alert that only later rows still raise is a new emergency of the same kind.
            seen &= {a.kind for a in self._assess(record.known_at(until), now.at).alerts}
        news = [kind for kind in urgent if kind not in seen]
        if status == DIAGNOSED:
            return news
        for name in now.evidence.present:
            finding = now.network.findings[name]
            times = [m.time for m in now.evidence.mentions.get(name, []) if m.time is not None]
            earlier = [when for when in times if until and when <= seconds(until)]
            has_returned = times and (not earlier or max(times) - max(earlier) > ILLNESS_START)
            is_new = name not in shown.names or (finding.acute and has_returned)
            if is_new and finding.likelihood_ratio() >= _LEAST_NEW_RATIO:
                news.append(finding.label)
        has_doubled = now.risk * (1 - shown.risk) >= _LEAST_NEW_RATIO * shown.risk * (1 - now.risk)
        if has_doubled and not news and percent(now.risk) != percent(shown.risk):
            return [f"The risk rose from {percent(shown.risk)}"]
        return news


def _carried(review: Label, row: PreviousRow | None) -> Shown | None:
    """What an earlier run took a review to cover. It must not grow with each list."""
    cell = row and row.knows(review) and row.review_covers
    return Shown.read(cell) if cell else None


def _warnings(reviews: Mapping[str, Label], strangers: int) -> Iterator[str]:
    if faults := [(subject, review.fault) for subject, review in reviews.items() if review.fault]:
        yield (
            f"Taken as open, since it cannot be read: {counted(len(faults), 'review')}. Patient "
            f"{quoted(faults[0][0])}: {faults[0][1]}"
        )
    if strangers:
        yield f"The reviews name {strangers_named(strangers, len(reviews))}"


def _why_lower(now: Assessment, row: PreviousRow) -> str:
    """Why a child who was listed is neither flagged nor urgent now."""
    evidence, tables = now.evidence, now.network.catalogue
    shown = Shown.read(row.evidence).names if row.evidence else frozenset()
    lost = sorted(shown.intersection(tables.findings).difference(evidence.present))
    causes = {tables.marks[mark].label for own in evidence.explained.values() for mark in own}
    parts = {
        "alert ended": [kind for kind in row.previous_alerts if kind in tables.urgent_alerts],
        "no longer counted": list(map(tables.in_words, lost)),
        "explained by": sorted(causes),
        "overruled by": sorted({by for results in evidence.overruled.values() for by in results}),
        "too long ago": evidence.expired,
    }
    told = (f"{title}: {some_of(items, 4, str)}" for title, items in parts.items() if items)
    return "; ".join([f"risk {now.standing}", *told])


def _end_of_records(connection: Connection) -> float:
    """The last day of `immune_children`, less the few whose dates stray far ahead."""
    days = f"SELECT floor(last_seen / {DAY}) AS day FROM immune_children WHERE is_observed"
    [(last,)] = connection.sql(
        f"SELECT quantile_disc(day, {1 - _STRAY_SHARE}) FROM ({days})"
    ).fetchall()
    return float((last or 0) * DAY)


def _previous_list(connection: Connection, path: Path, urgent: list[str]) -> str:
    """A table of `PreviousRow`s with their ids, from a list of this release or any before it."""
    needed, texts = ["subject_id", "risk", "flagged", "alerts"], PreviousRow._fields[4:]
    names = (*needed, "on_list", "last_seen", *texts)
    scan, found = find_columns(connection, path, {name: [folded(name)] for name in names})
    if not found.keys() >= set(needed):
        raise InputError(f"{path} is not a list from 'febris immune screen'.")
    cells = {name: f"trim({found.get(name, 'NULL::VARCHAR')})" for name in names}
    was_urgent = f"list_has_any(previous_alerts, {text_list(urgent)})"
    table = define(
        connection,
        f"""SELECT {id_in(cells["subject_id"])} AS subject_id,
            max(TRY_CAST(replace({cells["risk"]}, ',', '.') AS DOUBLE)) AS previous_risk,
            string_split(coalesce(max({cells["alerts"]}), ''), ';') AS previous_alerts,
            bool_or(TRY_CAST({cells["on_list" if "on_list" in found else "flagged"]} AS BOOLEAN))
                OR {"false" if "on_list" in found else was_urgent} AS was_listed,
            max(TRY_CAST({cells["last_seen"]} AS DATE)) AS last_seen,
            {", ".join(f"max({cells[name]}) AS {name}" for name in texts)}
        FROM {scan} WHERE {cells["subject_id"]} <> '' GROUP BY 1""",
        "TABLE",
    )
    has_risk = "previous_risk BETWEEN 0 AND 1 OR standing = 'not_in_records'"
    is_sound = f"coalesce(({has_risk}) AND was_listed IS NOT NULL, false)"
    query = f"SELECT subject_id FROM {table} WHERE NOT {is_sound} LIMIT 1"
    for (subject,) in connection.sql(query).fetchall():
        raise InputError(f"{path}, patient {quoted(subject)}: the risk or a flag is unreadable.")
    return table
