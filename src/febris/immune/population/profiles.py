"""From a table of events to each child's facts, in SQL. `child/evidence.py` does it for one.

Python reads each distinct code once. Every fact or mark that the data can show gets a slot, and a
child's slots are the bits of a few integers, so that scoring needs no row for each finding.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from febris.events import unread
from febris.events.options import ReadOptions
from febris.events.record import Record, records
from febris.events.schema import Event, Kind
from febris.events.vocabulary.unknown_names import suspicion
from febris.events.vocabulary.variables import usual_values
from febris.immune.catalogue import GLOBULIN, GLOBULIN_PARTS
from febris.immune.child import file, record
from febris.immune.child.alerts import EXPLAINED
from febris.immune.network import DECIMALS, Network
from febris.immune.population.engines import Engine, SparkEngine, engine_for
from febris.immune.population.slots import WORD, Slots
from febris.immune.rows import VERDICTS
from febris.io.database import Connection, literal, load_sql, one_of, store, text_list
from febris.sources import Records, Source

_SPANS = ("DAY", "YEAR", "WINDOW", "CONFIRMED_AFTER", "ILLNESS_START")


class CodedPopulation:
    def __init__(self, source: Source, network: Network, engine: Engine) -> None:
        self.source, self.connection, self.reading = source, source.connection, source.reading
        self.network, self.tables, self.engine = network, network.catalogue, engine
        record.refuse_without_diagnoses(source, self.tables, is_screen=True)
        kinds, self._implied = self.reading.tally.kinds, self._share_implied()
        diagnoses = [code for code, kind in kinds.items() if kind == Kind.DIAGNOSIS]
        self.slots = Slots(network, sorted({*diagnoses, *self._implied}), kinds.keys())
        for name, columns, rows in self.slots.lookups:
            engine.lookup(f"immune_{name}", columns, rows)
        self._parts = [
            (code, usual.part_of, usual.per_microlitre_over)
            for code, usual in usual_values(network.site).items()
            if usual.part_of and usual.per_microlitre_over and code in self.tables.tests
        ]
        engine.lookup("immune_parts", "part VARCHAR, whole VARCHAR, most DOUBLE", self._parts)
        unknown = (code for code in self.reading.unrecognised if not suspicion(code, network.site))
        harmless = [{"text": unread.UNKNOWN_CODE + code} for code in unknown]
        coded = self.sql(
            "coded",
            doubted=text_list(record.doubted_codes(self.tables)),
            verdicts=text_list(VERDICTS),
            harmless=harmless and store(self.connection, {"text": "VARCHAR"}, harmless),
            unread=unread,
        )
        engine.share("immune_coded", coded)
        meant = text_list({code for code, *_ in self.slots.meanings})
        self.view("meant", meant=meant, globulin=GLOBULIN, parts=GLOBULIN_PARTS)

    def sql(self, name: str, **values: Any) -> str:
        """A file of `sql`, filled in. No value may be a user's text: that goes into tables."""
        return load_sql(
            f"immune/population/sql/{name}",
            **{span: double(getattr(file, span)) for span in _SPANS},
            WORD=WORD,
            DECIMALS=DECIMALS,
            words=self.slots.words,
            is_spark=isinstance(self.engine, SparkEngine),
            is_plain=self.network.plain,
            has_doubts=set(self.reading.tally.kinds.values()) != {Kind.DIAGNOSIS},
            has_ages="age" in self.reading.codes,
            has_births="birth_date" in self.reading.codes,
            has_results=bool(self.slots.limits),
            has_implied=bool(self._implied),
            has_causes=bool(self.slots.causes),
            has_masks=self.slots.has_masks,
            has_globulin=self.slots.has_globulin,
            **values,
        )

    def step(self, name: str, *, read_once: bool = False, **values: Any) -> None:
        """Make `immune_<name>` from the file of that name."""
        self.engine.step(f"immune_{name}", self.sql(name, **values), read_once=read_once)

    def view(self, name: str, **values: Any) -> None:
        self.engine.view(f"immune_{name}", self.sql(name, **values))

    def records(self, subjects: Collection[str]) -> Iterator[Record]:
        """Run no other query until they have all been read."""
        if subjects:
            chosen = id_table(self.connection, subjects)
            relation = f"(FROM events SEMI JOIN {chosen} USING (subject_id))"
            for found in records(self.connection, relation, self.source.site):
                yield replace(found, timezone=self.source.timezone)

    def find_patients(self, at: datetime | None = None) -> None:
        """Make `immune_children`: everyone, with when they are assessed and when they were born."""
        self.step("children", at=at and double(file.seconds(at)), unread=unread)

    def find_facts(self, patients: str) -> None:
        """Make `immune_profiles`, for a relation shaped like `immune_children`."""
        self.step("hits", patients=patients)
        if self.slots.limits:
            self.step("results")
            decisive = [code for code in unread.DECISIVE_RESULTS if code in self.tables.tests]
            checked = {*decisive, *(code for *codes, _ in self._parts for code in codes)}
            filters = {
                "is_checked": one_of("code", checked),
                "is_decisive": one_of("code", decisive),
            }
            amount = double(unread.CLASHING_AMOUNT)
            self.view("clashes", patients=patients, unread=unread, amount=amount, **filters)
        self.view("unrefuted")
        if self.slots.causes:
            self.step("confirmed")
            self.step("excused")
        self.step("unexplained", read_once=True)
        self.step("recurrent")
        self.step("tentative")
        self.step("profiles", patients=patients, slots=self.slots, explained=EXPLAINED)
        self.engine.forget("immune_hits")

    def _share_implied(self) -> set[str]:
        """Make `immune_implied`, if any row implies a code, and give those codes."""
        kinds, cells = self.reading.tally.kinds, record.IMPLYING_CELLS
        if not (codes := [code for code, kind in kinds.items() if record.may_imply(code, kind)]):
            return set()
        is_other, rows = one_of("events.code", codes), []
        query = f"SELECT DISTINCT {', '.join(cells)} FROM events WHERE {is_other}"
        for found in self.connection.sql(query).fetchall():
            row = dict(zip(cells, found, strict=True))
            if code := record.implied_code(Event("", None, **row), self.tables):
                rows.append(row | {"implied": code})
        if not rows:
            return set()
        implied = load_sql(
            "immune/population/sql/implied",
            implications=store(self.connection, dict.fromkeys(rows[0], "VARCHAR"), rows),
            cells=cells[2:],
            is_other=is_other,
            prolonged=literal(record.PROLONGED),
            after=double(record.PROLONGED_AFTER),
        )
        self.engine.share("immune_implied", implied)
        return {record.PROLONGED, *(row["implied"] for row in rows)}


@contextmanager
def open_population(
    path: Records, options: ReadOptions, network: Network, spark: str | None, out: Path
) -> Iterator[CodedPopulation]:
    with (
        record.open_children(path, options) as source,
        engine_for(source.connection, spark, out) as engine,
    ):
        yield CodedPopulation(source, network, engine)


def id_table(connection: Connection, subjects: Iterable[str]) -> str:
    return store(connection, {"subject_id": "VARCHAR"}, ({"subject_id": s} for s in subjects))


def double(number: float) -> str:
    """A literal that neither engine takes for a decimal."""
    return f"{number:.17e}"
