"""The unit's memory: the advice that was given, the responses to it, and what clinicians stated."""

import hashlib
import json
import sqlite3
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from febris.display.prose import listing, quoted
from febris.errors import InputError
from febris.events.record import Record
from febris.sepsis.advice import Advice, Urgency
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.forecaster import Forecaster
from febris.sepsis.unit.items import DECLINE_REASONS, Item, Outcome, Response, items_of
from febris.sepsis.unit.log_file import LogFile, append, utc_now
from febris.sepsis.unit.reminders import Facts, facts_of, have_changed, new_facts
from febris.sepsis.unit.statements import Statement, checked_value, with_statements
from febris.site import SHIPPED, Site

Channel = Literal["ward", "hooks", "replay"]
LONGEST_DEFERRAL_HOURS = 72
LONGEST_TEXT = 1000
_ITEMS = "items JOIN advice ON advice.id = advice_id"
_URGENCIES = [None, "info", "warning", "critical"]


class ShownCard(NamedTuple):
    item_id: str
    who: str
    at: datetime  # of the advice


class Round(NamedTuple):
    at: datetime
    who: str


class AdviceLog:
    """Threads and processes may share a log. Every `at` is on the records' own clock.

    Advice in a `silent` log is marked as shown to nobody.
    """

    def __init__(self, path: str | Path, *, silent: bool = False) -> None:
        self.file, self.silent = LogFile(Path(path), create=True), silent

    def remember(
        self,
        advices: Iterable[Advice],
        model: Forecaster | None = None,
        antibiogram: Antibiogram | None = None,
        channel: Channel = "ward",
    ) -> list[list[Item]]:
        """Append whichever advice has changed. For each, its items: the recommendation first."""
        drafts = [_Draft(advice, channel, shown=not self.silent) for advice in advices]
        tools = _antibiogram_version(antibiogram), _model_version(model)
        with self.file.transaction() as database:
            return [draft.remembered(database, tools) for draft in drafts]

    def respond(
        self,
        item_id: str,
        outcome: Outcome | str,
        who: str,
        at: datetime,
        *,
        reason: str = "",
        comment: str = "",
        hours: float = 24,
    ) -> str:
        """Append a response, and give the patient's `subject_id`. `hours` is for a deferral."""
        if outcome not in list(Outcome):
            raise InputError(f"A response is {listing(Outcome, 'or')}.")
        if (reason or outcome == Outcome.DECLINED) and reason not in DECLINE_REASONS:
            raise InputError(f"Give a reason for declining: {listing(DECLINE_REASONS, 'or')}.")
        if outcome == Outcome.DEFERRED and not 0 < hours <= LONGEST_DEFERRAL_HOURS:
            raise InputError(f"Advice can be put off for up to {LONGEST_DEFERRAL_HOURS} hours.")
        cells = {"item_id": item_id, "outcome": str(outcome), "reason": reason, **_signed(who, at)}
        cells |= {"comment": _short(comment), "hours": hours if outcome == "deferred" else None}
        items = self.file.rows(f"SELECT subject_id FROM {_ITEMS} WHERE items.id = ?", item_id)
        if not items:
            raise InputError(f"The log has no advice {quoted(item_id)}.")
        self.file.add("responses", subject_id=items[0]["subject_id"], **cells)
        return str(items[0]["subject_id"])

    def state(
        self, subject_id: str, kind: str, value: str, who: str, at: datetime, site: Site = SHIPPED
    ) -> int:
        """Append a fact that the record does not show, and give its id."""
        cells = {"kind": kind, "value": checked_value(kind, _short(value), at, site)}
        return self.file.add("statements", subject_id=subject_id, **cells, **_signed(who, at))

    def withdraw(self, subject_id: str, statement_id: int, who: str, at: datetime) -> None:
        """Take back a statement, from `at` on."""
        found = [one for one in self.statements(subject_id) if one.id == statement_id]
        if not found:
            raise InputError("This patient has no such statement. It may have been withdrawn.")
        cells = {"subject_id": subject_id, "kind": found[0].kind, "value": found[0].value}
        self.file.add("statements", withdraws=statement_id, **cells, **_signed(who, at))

    def statements(self, subject_id: str, at: datetime | None = None) -> list[Statement]:
        """Those that stood at `at`, by default those that stand now."""
        query = "SELECT * FROM statements WHERE subject_id = ? AND at <= ? ORDER BY id"
        rows = self.file.rows(query, subject_id, (at or datetime.max).isoformat())
        withdrawn = {row["withdraws"] for row in rows}
        return [
            Statement(row["id"], subject_id, row["kind"], row["value"], _at(row), row["who"])
            for row in rows
            if row["id"] not in withdrawn and row["withdraws"] is None
        ]

    def with_statements(self, record: Record, at: datetime | None = None) -> Record:
        """The record, with what had been stated of this patient by `at`."""
        return with_statements(record, self.statements(record.subject_id, at))

    def cards(self, item_ids: Iterable[str], who: str) -> list[str]:
        """For each item, the id of the card that shows it to this viewer."""
        who = _short(who)
        rows = [(str(uuid.uuid5(uuid.UUID(item), who)), item, who) for item in item_ids]
        with self.file.transaction() as database:
            database.executemany("INSERT OR IGNORE INTO cards VALUES (?, ?, ?)", rows)
        return [card for card, _, _ in rows]

    def card(self, card_id: str) -> ShownCard | None:
        query = f"SELECT item_id, who, at FROM cards, {_ITEMS} WHERE items.id = item_id"
        rows = self.file.rows(f"{query} AND cards.id = ?", _short(card_id))
        return next((ShownCard(row["item_id"], row["who"], _at(row)) for row in rows), None)

    def note_feed(self, at: datetime, subjects: Iterable[str], problem: str | None = None) -> None:
        """Note who the ward's source shows in the unit at `at`, unless it is a repeat.

        The audit finds the gaps in the feed from these readings.
        """
        listed = sorted(subjects)
        with self.file.transaction() as database:
            last = database.execute("SELECT at, problem FROM feed ORDER BY id DESC LIMIT 1")
            is_repeat = [tuple(row) for row in last] == [(at.isoformat(), problem)]
            before = database.execute(
                "SELECT subjects FROM feed WHERE subjects IS NOT NULL ORDER BY id DESC LIMIT 1"
            )
            changed = None if [json.loads(row[0]) for row in before] == [listed] else listed
            if changed is not None or not is_repeat:
                text = None if changed is None else json.dumps(changed)
                cells = {"beds": len(listed), "subjects": text, "problem": problem}
                append(database, "feed", at=at, logged=utc_now(), **cells)

    def listed_since(self, at: datetime) -> dict[str, datetime]:
        """When each patient was last listed: in readings from `at` on, and the one before those."""
        listed: dict[str, datetime] = {}
        newest = None  # of the readings that share a list
        with self.file.transaction(writes=False) as database:
            for row in database.execute("SELECT at, subjects FROM feed ORDER BY id DESC"):
                newest = newest or _at(row)
                if row["subjects"] is not None:
                    listed = dict.fromkeys(json.loads(row["subjects"]), newest) | listed
                    newest = None
                    if _at(row) < at:
                        break
        return listed

    def end_round(self, who: str, at: datetime) -> None:
        """From now on, only what is raised later is new."""
        [(last,)] = self.file.rows("SELECT coalesce(max(id), 0) FROM advice")
        self.file.add("rounds", last_advice_id=last, **_signed(who, at))

    def last_round(self) -> Round | None:
        rows = self.file.rows("SELECT * FROM rounds ORDER BY id DESC LIMIT 1")
        return next((Round(_at(row), row["who"]) for row in rows), None)


class _Draft:
    """One patient's advice, made ready outside the transaction so that other writers wait less."""

    def __init__(self, advice: Advice, channel: Channel, *, shown: bool) -> None:
        self.advice, self.channel, self.shown = advice, channel, shown
        self.site = advice.situation.snapshot.site
        # What was said in an earlier stay has no bearing on this one.
        self.admitted = advice.situation.snapshot.stay.admission.isoformat()
        self.facts, self.items = facts_of(advice), list(items_of(advice))

    def _answer(self) -> str:
        answer = self.advice.to_json()
        kept = (answer["recommended"], answer["running"])
        regimens = [one | {"forecast": None} for one in answer["regimens"] if one["drugs"] in kept]
        return msgspec.json.encode(answer | {"regimens": regimens}, enc_hook=float).decode()

    def remembered(self, database: sqlite3.Connection, tools: tuple[str, str]) -> list[Item]:
        last = database.execute(
            "SELECT id, shown, facts FROM advice WHERE subject_id = ? AND channel = ? "
            "AND at BETWEEN ? AND ? ORDER BY at DESC, id DESC LIMIT 1",
            [self.advice.subject_id, self.channel, self.admitted, self.advice.at.isoformat()],
        ).fetchone()
        # The first time that silent advice is shown, it is new to its readers.
        stored = _stored_items(database, last["id"]) if last and last["shown"] == self.shown else {}
        is_same = (
            {key: row["urgency"] for key, row in stored.items()}
            == {(item.kind, item.rule): item.urgency for item in self.items}
        ) and not have_changed(json.loads(last["facts"]), self.facts, self.site)
        if not is_same:
            stored = _stored_items(database, self._append(database, stored, tools))
        responses = database.execute(
            "SELECT responses.*, first_id, kind, rule, urgency, facts FROM responses "
            "JOIN items ON items.id = item_id JOIN advice ON advice.id = advice_id "
            "WHERE responses.subject_id = ? AND advice.at >= ? ORDER BY responses.id",
            [self.advice.subject_id, self.admitted],
        )
        latest = {(row["kind"], row["rule"]): row for row in responses}
        return [
            self._standing(item, stored[item.kind, item.rule], latest.get((item.kind, item.rule)))
            for item in self.items
        ]

    def _append(
        self,
        database: sqlite3.Connection,
        earlier: Mapping[tuple[str, str], sqlite3.Row],
        tools: tuple[str, str],
    ) -> int:
        versions = [*_own_versions(self.site), *tools]
        database.execute("INSERT OR IGNORE INTO versions VALUES (NULL, ?, ?, ?, ?)", versions)
        [(versions_id,)] = database.execute(
            "SELECT id FROM versions WHERE (software, rules, antibiogram, model) = (?, ?, ?, ?)",
            versions,
        )
        cells: dict[str, object] = {"subject_id": self.advice.subject_id, "at": self.advice.at}
        cells |= {"channel": self.channel, "shown": self.shown, "versions_id": versions_id}
        cells |= {"facts": json.dumps(self.facts), "answer": self._answer()}
        advice_id = append(database, "advice", logged=utc_now(), **cells)
        for item in self.items:
            before = earlier.get((item.kind, item.rule))
            first = before["first_id"] if before and not _is_more_urgent(item, before) else item.id
            cells = {"id": item.id, "kind": item.kind, "rule": item.rule, "urgency": item.urgency}
            append(database, "items", advice_id=advice_id, first_id=first, **cells)
        return advice_id

    def _standing(self, item: Item, stored: sqlite3.Row, answered: sqlite3.Row | None) -> Item:
        item = replace(item, id=stored["id"], is_new=bool(stored["is_new"]))
        if answered is None:
            return item
        response = _response(answered)
        is_critical = item.urgency == Urgency.CRITICAL
        is_raised_anew = answered["first_id"] != stored["first_id"]
        if is_raised_anew and (is_critical or response.outcome is Outcome.ACCEPTED):
            return item
        # Against the facts that were on the screen, which a stale page may not have had all of.
        seen: Facts = json.loads(answered["facts"])
        if news := new_facts(item.kind, is_critical, seen, self.facts, self.site):
            because = f"New since then: {listing(news)}."
        elif _is_more_urgent(item, answered):
            because = "It has become more urgent."
        elif _is_due(answered, self.advice.at):
            because = "The time for which it was put off has passed."
        else:
            return replace(item, response=response, is_new=False)
        return replace(item, response=response, back_because=because, is_new=True)


def _stored_items(
    database: sqlite3.Connection, advice_id: int
) -> dict[tuple[str, str], sqlite3.Row]:
    rows = database.execute(
        "SELECT item.*, first.advice_id > coalesce("
        "(SELECT last_advice_id FROM rounds ORDER BY id DESC LIMIT 1), 0) AS is_new "
        "FROM items AS item JOIN items AS first ON first.id = item.first_id "
        "WHERE item.advice_id = ?",
        [advice_id],
    )
    return {(row["kind"], row["rule"]): row for row in rows}


def _is_more_urgent(item: Item, before: sqlite3.Row) -> bool:
    return _URGENCIES.index(item.urgency) > _URGENCIES.index(before["urgency"])


def _is_due(response: sqlite3.Row, at: datetime) -> bool:
    """By either clock, since that of the records stands still when the feed stops."""
    if response["hours"] is None:
        return False
    waited = max(at - _at(response), utc_now() - datetime.fromisoformat(response["logged"]))
    return waited >= timedelta(hours=response["hours"])


def _response(row: sqlite3.Row) -> Response:
    until = _at(row) + timedelta(hours=row["hours"]) if row["hours"] else None
    outcome = Outcome(row["outcome"])
    return Response(outcome, row["who"], _at(row), row["reason"], row["comment"], until)


def _at(row: sqlite3.Row) -> datetime:
    return datetime.fromisoformat(row["at"])


def _signed(who: str, at: datetime) -> dict[str, object]:
    if not who.strip():
        raise InputError("Give your name: everything in the log is signed.")
    return {"who": _short(who), "at": at.replace(tzinfo=None), "logged": utc_now()}


def _short(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise InputError(f"Write at most {LONGEST_TEXT:,} characters.")
    return text.strip().encode(errors="replace").decode()


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


@lru_cache(maxsize=16)
def _own_versions(site: Site) -> tuple[str, str]:
    """Of the software, and of the rules."""
    tables = sorted(Path(__file__).parent.parent.glob("rules/*.csv"))
    changes = f" with site {_digest(repr(site.changes).encode())}" if site.changes else ""
    return version("febris"), _digest(*(table.read_bytes() for table in tables)) + changes


@lru_cache(maxsize=4)
def _antibiogram_version(antibiogram: Antibiogram | None) -> str:
    if antibiogram is None or antibiogram.learned_from is None:
        return "published rates"
    return _digest(antibiogram.to_json().encode())


def _model_version(model: Forecaster | None) -> str:
    if model is None:
        return "none"
    weights = getattr(model, "members", {})
    digest = _digest(*(weights[name].tobytes() for name in sorted(weights)))
    return f"{digest}, trained on {model.provenance.source}"
