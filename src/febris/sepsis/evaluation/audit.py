"""A log of advice, scored against what the records later showed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np

from febris.display.console import sparing_the_others
from febris.display.pages import render
from febris.display.prose import counted
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.io.outputs import FolderFormat
from febris.sepsis.evaluation.bootstrap import Bootstrap, Json, plain, share_of
from febris.sepsis.evaluation.formats import change, share, significant
from febris.sepsis.evaluation.hindsight import (
    CHANGES,
    FOLLOWED_WITHIN,
    Hindsight,
    Infection,
    Verdict,
)
from febris.sepsis.patient.chart import HOUR, ticks
from febris.sepsis.patient.history import History
from febris.sepsis.unit.items import DECLINE_REASONS, Outcome
from febris.sepsis.unit.log_contents import LogContents, LoggedItem, read_log
from febris.sepsis.unit.usage import calendar_days
from febris.sources import Records, name_of, open_source, path_of

AUDIT_FOLDER = FolderFormat("audit", "metrics.json")
GAP_HOURS = 6
_SEED = 0
_GAPS_LISTED = 20


@dataclass
class _Findings:
    """Each list pairs a finding with its patient."""

    patients: set[str] = field(default_factory=set)
    stays: list[tuple[int, int]] = field(default_factory=list)
    bed_days: int = 0
    infections: list[tuple[str, Infection]] = field(default_factory=list)
    mismatch_hours: list[float | None] = field(default_factory=list)
    verdicts: list[tuple[str, tuple[LoggedItem, Verdict]]] = field(default_factory=list)


def audit(
    log: str | Path, source: Records, out: str | Path, options: ReadOptions | None = None
) -> Json:
    """Write the folder `out`, and give its metrics. They hold counts, and name no patient."""
    out, inputs = Path(out), (log, path_of(source))
    AUDIT_FOLDER.check_replaceable(out, *inputs)
    contents = read_log(Path(log))
    if not contents.advice:
        raise InputError(f"{log} holds no advice yet.")
    times = contents.times
    days, found = {time.date() for time in times}, _Findings()
    with open_source(source, options) as opened:
        for record in opened.records():
            if record.subject_id in contents.subjects:
                with sparing_the_others(record.subject_id):
                    _add_patient(found, History(record), contents, days)
        is_simulated = opened.reading.simulated or contents.is_simulated
    if not found.patients:
        raise InputError(f"{name_of(source)} has none of the patients in {log}.")
    advice = [one for own in contents.advice.values() for one in own]
    items = [item for one in advice for item in one.raised]
    metrics = {
        "simulated": is_simulated,
        "log": {
            "from": times[0].isoformat(),
            "to": times[-1].isoformat(),
            "patients": len(contents.advice),
            "patients_not_in_source": len(contents.advice.keys() - found.patients),
            "advice": len(advice),
            "silent_advice": sum(not one.is_shown for one in advice),
            "responses": contents.responses,
            "statements": contents.statements,
            "rounds": contents.rounds,
            "versions": contents.versions,
        },
        "cover": _cover(found.infections),
        "mismatches": _mismatches(found.mismatch_hours),
        "followed": _followed(found.verdicts),
        "acceptance": _acceptance([item for item in items if item.is_shown]),
        "alerts": _alerts(
            [one for one in items if one.subject_id in found.patients], found.bed_days
        ),
        "feed": _feed(contents, found.stays),
    }
    with AUDIT_FOLDER.replacing(out, *inputs) as draft:
        (draft / "report.html").write_text(audit_report(metrics), encoding="utf-8")
        AUDIT_FOLDER.write_manifest(draft, metrics)
    return metrics


def audit_report(metrics: Json) -> str:
    formats = {"number": significant, "percent": share, "change": change}
    words = {"reasons": DECLINE_REASONS, "summary": list(summary(metrics))}
    return render("audit.html", **metrics, **formats, **words)


def summary(metrics: Json) -> Iterator[str]:
    log, cover, mismatches, alerts, feed = (
        metrics[name] for name in ("log", "cover", "mismatches", "alerts", "feed")
    )
    yield (
        f"Advice was logged {counted(log['advice'], 'time')} for "
        f"{counted(log['patients'], 'patient')}, from {log['from'][:10]} to {log['to'][:10]}."
    )
    if missing := log["patients_not_in_source"]:
        yield f"The records lack {missing:,} of them, who count only under responses."
    if cover["judged"]:
        yield (
            f"Of {counted(cover['judged'], 'infection')} that could be judged, the advice covered "
            f"{cover['advice']['count']:,}, and what was given covered {cover['given']['count']:,}."
        )
    else:
        yield "No infection can be judged against its culture yet."
    if hours := mismatches["hours"]:
        yield (
            f"An uncovered pathogen was flagged {counted(mismatches['flagged'], 'time')}. A new "
            f"drug followed {mismatches['treatment_changed']:,} of those alerts, a median of "
            f"{hours['median']:.0f} h later."
        )
    followed, told = (
        sum(row[name] for row in metrics["followed"]["by_kind"] for name in names)
        for names in (["followed"], ["followed", "partly", "not_followed"])
    )
    if told:
        yield f"The doctors did as advised in {followed:,} of {told:,} cases that could be judged."
    accepted, declined = (
        sum(row[name] for row in metrics["acceptance"]) for name in ("accepted", "declined")
    )
    if accepted or declined:
        yield f"Clinicians accepted {accepted:,} pieces of advice, and declined {declined:,}."
    if alerts["bed_days"]:
        critical = alerts["by_urgency"]["critical"]["per_bed_day"]
        yield f"New alerts a bed-day: {alerts['per_bed_day']:.2f}, of them {critical:.2f} critical."
    if feed["readings"]:
        yield f"The feed had {counted(feed['gaps'], 'gap')} of over {feed['gap_hours']} hours."


def _add_patient(found: _Findings, history: History, log: LogContents, days: set[date]) -> None:
    subject = history.record.subject_id
    stays = [(stay.admission, stay.end) for stay in history.periods]
    later = Hindsight(history, log.advice.get(subject, []))
    days = later.replayed_days() or days
    # All is worked out first, so that a patient is counted whole or not at all.
    infections = [(subject, one) for one in later.infections(days)]
    verdicts = [(subject, one) for one in later.verdicts()]
    found.mismatch_hours += list(later.mismatch_hours())
    found.patients.add(subject)
    found.stays += stays
    found.bed_days += len(calendar_days(stays) & days)
    found.infections += infections
    found.verdicts += verdicts


def _cover(infections: Sequence[tuple[str, Infection]]) -> Json:
    """Only of infections for which the laboratory's results settle both regimens."""
    subjects = [subject for subject, one in infections if one.comparison]
    judged = [one.comparison for _, one in infections if one.comparison]
    columns: dict[str, list[float]] = {
        "advice": [float(one.advice_covered) for one in judged],
        "given": [float(one.given_covered) for one in judged],
        "gained": [one.advice_covered - one.given_covered for one in judged],
        "advice_breadth": [one.advice_breadth for one in judged],
        "given_breadth": [one.given_breadth for one in judged],
    }
    bootstrap = Bootstrap(subjects, columns, _SEED)
    return {
        "infections": len(infections),
        "left_out": dict(Counter(one.left_out for _, one in infections if one.left_out)),
        "judged": len(judged),
        **{
            name: {
                "count": int(sum(columns[name])),
                "covered": bootstrap.share(name),
                "breadth": bootstrap.mean(f"{name}_breadth"),
            }
            for name in ("advice", "given")
        },
        "only_advice_covered": columns["gained"].count(1),
        "only_given_covered": columns["gained"].count(-1),
        "difference": bootstrap.mean("gained"),
    }


def _mismatches(hours: Sequence[float | None]) -> Json:
    changed = [one for one in hours if one is not None]
    return {"flagged": len(hours), "treatment_changed": len(changed), "hours": _quartiles(changed)}


def _quartiles(values: Sequence[float]) -> Json | None:
    if not values:
        return None
    low, median, high = plain(np.quantile(values, [0.25, 0.5, 0.75]))
    return {"median": median, "lower_quartile": low, "upper_quartile": high}


def _followed(verdicts: Sequence[tuple[str, tuple[LoggedItem, Verdict]]]) -> Json:
    rows = []
    for is_shown in (False, True):
        for kind in CHANGES:
            own = [
                (subject, verdict)
                for subject, (item, verdict) in verdicts
                if (item.kind, item.is_shown) == (kind, is_shown)
            ]
            known = [(subject, one) for subject, one in own if one is not Verdict.UNKNOWN]
            followed = [one is Verdict.FOLLOWED for _, one in known]
            rows.append(
                {"kind": kind, "shown": is_shown, "advised": len(own)}
                | {each.value: sum(one is each for _, one in own) for each in Verdict}
                | {"share": share_of([subject for subject, _ in known], followed, _SEED)}
            )
    hours = FOLLOWED_WITHIN // timedelta(hours=1)
    return {"within_hours": hours, "by_kind": [row for row in rows if row["advised"]]}


def _acceptance(items: Sequence[LoggedItem]) -> list[Json]:
    """By the last response to each. The share is of those accepted or declined."""
    rows = []
    answerable = [item for item in items if item.urgency or item.kind in CHANGES]
    for kind, _ in Counter(item.kind for item in answerable).most_common():
        own = [item for item in answerable if item.kind == kind]
        decided = [one for one in own if one.outcome in (Outcome.ACCEPTED, Outcome.DECLINED)]
        accepted = [one.outcome == Outcome.ACCEPTED for one in decided]
        reasons = Counter(one.reason for one in own if one.outcome == Outcome.DECLINED)
        rows.append(
            {"kind": kind, "raised": len(own), "unanswered": sum(not one.outcome for one in own)}
            | {each.value: sum(one.outcome == each for one in own) for each in Outcome}
            | {
                "share": share_of([one.subject_id for one in decided], accepted, _SEED),
                "reasons": dict(reasons.most_common()),
            }
        )
    return rows


def _alerts(items: Iterable[LoggedItem], bed_days: int) -> Json:
    """An alert counts when it is raised, and not again while it goes on."""
    alerts = [item for item in items if item.urgency]

    def rate(count: int) -> Json:
        return {"raised": count, "per_bed_day": plain(count / bed_days) if bed_days else None}

    urgencies = Counter(item.urgency for item in alerts)
    return rate(len(alerts)) | {
        "bed_days": bed_days,
        "by_urgency": {name: rate(urgencies[name]) for name in ("critical", "warning", "info")},
        "by_kind": {kind: rate(n) for kind, n in Counter(a.kind for a in alerts).most_common()},
    }


def _feed(log: LogContents, stays: Sequence[tuple[int, int]]) -> Json:
    """A gap counts only the hours in which somebody was in the unit."""
    gaps: list[Json] = [
        {"from": start.isoformat(), "to": end.isoformat(), "hours": round(hours, 1)}
        for start, end in pairwise(sorted(set(log.readings)))
        if end - start > timedelta(hours=GAP_HOURS)
        and (hours := _occupied_hours(stays, start, end)) > GAP_HOURS
    ]
    return {
        "readings": len(log.readings),
        "readings_with_a_problem": log.problems,
        "gap_hours": GAP_HOURS,
        "gaps": len(gaps),
        "hours_in_gaps": round(sum(gap["hours"] for gap in gaps), 1),
        "longest": sorted(gaps, key=lambda gap: -gap["hours"])[:_GAPS_LISTED],
    }


def _occupied_hours(stays: Sequence[tuple[int, int]], start: datetime, end: datetime) -> float:
    total, counted_to, limit = 0, ticks(start), ticks(end)
    for admission, discharge in sorted(stays):
        total += max(min(discharge, limit) - max(admission, counted_to), 0)
        counted_to = max(counted_to, discharge)
    return total / HOUR
