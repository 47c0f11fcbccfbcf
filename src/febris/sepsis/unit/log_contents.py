"""A whole log as plain data, for the audit."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from febris.sepsis.forecaster import Regimen
from febris.sepsis.unit.log_file import LogFile
from febris.sepsis.unit.reminders import Facts

_ADVICE = """
SELECT id, subject_id, at, channel, shown, facts,
    json_extract(answer, '$.recommended', '$.running', '$.stop', '$.simulated') AS parts
FROM advice ORDER BY at, id"""
_RAISED = """
SELECT advice_id, subject_id, kind, urgency, shown, outcome, reason
FROM items JOIN advice ON advice.id = advice_id LEFT JOIN (
    SELECT first_id AS answered, outcome, reason, max(responses.id)
    FROM responses JOIN items ON items.id = item_id GROUP BY first_id
) ON answered = items.id WHERE items.id = first_id ORDER BY kind, rule"""
_FEED = "SELECT at, subjects, problem FROM feed"
_COUNTS = "SELECT (SELECT count(*) FROM responses), (SELECT count(*) FROM rounds)"
_VERSIONS = """
SELECT software, rules, antibiogram, model, min(at) AS "from", count(*) AS advice
FROM advice JOIN versions ON versions.id = versions_id GROUP BY versions_id ORDER BY min(at)"""
_STATEMENTS = "SELECT kind, count(*) FROM statements WHERE withdraws IS NULL GROUP BY kind"


class LoggedItem(NamedTuple):
    """A recommendation or an alert, from when it was raised, with the last response to it."""

    subject_id: str
    kind: str
    urgency: str | None  # None for a recommendation
    is_shown: bool
    outcome: str | None
    reason: str | None


class LoggedAdvice(NamedTuple):
    at: datetime
    channel: str
    is_shown: bool
    recommended: Regimen
    running: Regimen
    stop: Regimen
    facts: Facts
    raised: list[LoggedItem]  # what the advice before it did not hold

    @property
    def regimen(self) -> Regimen:
        """What the patient would have had: the recommended drugs, and those left alone."""
        kept = (drug for drug in self.running if drug not in self.stop)
        return tuple(dict.fromkeys([*self.recommended, *kept]))


@dataclass
class LogContents:
    advice: dict[str, list[LoggedAdvice]]  # by patient, in order of time
    subjects: set[str]  # everyone who was listed or advised
    readings: list[datetime]  # of the ward's source
    problems: int  # among those readings
    responses: int
    rounds: int
    statements: dict[str, int]  # by kind
    versions: list[dict[str, Any]]
    is_simulated: bool

    @property
    def times(self) -> list[datetime]:
        """The moments at which the log is known to have been kept, in order."""
        return sorted({*self.readings, *(one.at for own in self.advice.values() for one in own)})


def read_log(path: Path) -> LogContents:
    # Writers wait while this transaction lasts, so the rows are put together after it.
    with LogFile(path).transaction(writes=False) as database:
        queries = (_ADVICE, _RAISED, _FEED, _VERSIONS, _STATEMENTS, _COUNTS)
        results = [database.execute(query).fetchall() for query in queries]
    advice, items, feed, versions, statements, [(responses, rounds)] = results
    raised, by_patient, is_simulated = defaultdict(list), defaultdict(list), False
    for advice_id, subject, kind, urgency, shown, *response in items:
        raised[advice_id].append(LoggedItem(subject, kind, urgency, bool(shown), *response))
    for row in advice:
        *regimens, simulated = json.loads(row["parts"])
        recommended, running, stop = (tuple(drugs or ()) for drugs in regimens)
        subject, is_shown, own = row["subject_id"], bool(row["shown"]), raised[row["id"]]
        at, facts = datetime.fromisoformat(row["at"]), json.loads(row["facts"])
        by_patient[subject].append(
            LoggedAdvice(at, row["channel"], is_shown, recommended, running, stop, facts, own)
        )
        is_simulated |= bool(simulated)
    listed = (subject for row in feed for subject in json.loads(row["subjects"] or "[]"))
    return LogContents(
        advice=dict(by_patient),
        subjects={*by_patient, *listed},
        readings=[datetime.fromisoformat(row["at"]) for row in feed],
        problems=sum(row["problem"] is not None for row in feed),
        responses=responses,
        rounds=rounds,
        statements=dict(statements),
        versions=[dict(row) for row in versions],
        is_simulated=is_simulated,
    )
