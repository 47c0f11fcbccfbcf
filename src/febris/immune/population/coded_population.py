"""From a table of events to each patient's facts, in SQL. `evidence.py` does it for one patient.

Python reads each distinct code once. Every fact or mark that the data can show gets a slot, and a
patient's slots are the bits of a few integers, so that scoring needs no row for each finding.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from febris.events import unread
from febris.events.options import ReadOptions
from febris.events.schema import Kind
from febris.events.vocabulary.unknown_names import suspicion
from febris.events.vocabulary.variables import usual_values
from febris.immune import implied_codes, mentions
from febris.immune.alerts import EXPLAINED
from febris.immune.catalogue import GLOBULIN, GLOBULIN_PARTS
from febris.immune.catalogue_rows import VERDICTS
from febris.immune.child_record import doubted_codes, refuse_without_diagnoses
from febris.immune.implied_codes import OtherRow, implied_code
from febris.immune.network import Network
from febris.immune.patient import for_immune
from febris.immune.population.engines import Engine, SparkEngine, engine_for
from febris.immune.population.slots import WORD, Slots
from febris.io.database import literal, load_sql, one_of, store, text_list
from febris.sources import Reading, Records, open_source

_SPANS = ("DAY", "YEAR", "WINDOW", "CONFIRMED_AFTER", "ILLNESS_START")


class CodedPopulation:
    def __init__(self, engine: Engine, reading: Reading, network: Network) -> None:
        self.engine, self.reading, self.network = engine, reading, network
        self.tables, kinds = network.catalogue, reading.tally.kinds
        self._implied = self._share_implied()
        diagnoses = [code for code, kind in kinds.items() if kind == Kind.DIAGNOSIS]
        self.slots = Slots(network, sorted({*diagnoses, *self._implied}), kinds.keys())
        for name, columns, rows in self.slots.lookups():
            engine.lookup(name, columns, rows)
        self._parts = [
            (code, usual.part_of, usual.per_microlitre_over)
            for code, usual in usual_values(network.site).items()
            if usual.part_of and usual.per_microlitre_over and code in self.tables.tests
        ]
        engine.lookup("immune_parts", {"part": str, "whole": str, "most": float}, self._parts)
        unknown = (code for code in reading.unrecognised if not suspicion(code, network.site))
        harmless = [{"text": unread.UNKNOWN_CODE + code} for code in unknown]
        view = self.sql(
            "coded",
            meant=text_list({code for code, *_ in self.slots.meanings}),
            doubted=text_list(doubted_codes(self.tables)),
            verdicts=text_list(VERDICTS),
            harmless=harmless and store(engine.connection, {"text": "VARCHAR"}, harmless),
            unread=literal(unread.UNREAD),
            could_reverse=literal(unread.COULD_REVERSE),
            prefixes=list(map(literal, unread.PREFIXES)),
        )
        engine.connection.execute(f"CREATE TEMP VIEW immune_coded AS {view}")
        engine.share("immune_coded")
        self.view("meant", globulin=GLOBULIN, parts=GLOBULIN_PARTS)

    def sql(self, name: str, **values: Any) -> str:
        """A file of `sql`, filled in. No value may be a user's text: that goes into tables."""
        return load_sql(
            f"immune/population/sql/{name}",
            **{span: double(getattr(mentions, span)) for span in _SPANS},
            WORD=WORD,
            words=self.slots.words,
            is_spark=isinstance(self.engine, SparkEngine),
            is_plain=self.network.plain,
            has_doubts=set(self.reading.tally.kinds.values()) != {Kind.DIAGNOSIS},
            has_ages="age" in self.reading.codes,
            has_births="birth_date" in self.reading.codes,
            has_results=bool(self.slots.limits),
            has_implied=bool(self._implied),
            has_causes=self.slots.has_causes,
            has_masks=self.slots.has_masks,
            has_globulin=self.slots.has_globulin,
            **values,
        )

    def step(self, name: str, *, read_once: bool = False, **values: Any) -> None:
        """Make `immune_<name>` from the file of that name."""
        self.engine.step(f"immune_{name}", self.sql(name, **values), read_once=read_once)

    def view(self, name: str, **values: Any) -> None:
        self.engine.view(f"immune_{name}", self.sql(name, **values))

    def find_patients(self, at: datetime | None = None) -> None:
        """Make `immune_children`: everyone, with when they are assessed and when they were born."""
        cutoff = at and double(mentions.seconds(at))
        self.step("children", at=cutoff, CLASHING_YEARS=unread.CLASHING_YEARS)

    def find_facts(self, patients: str) -> None:
        """Make `immune_profiles`, for a relation shaped like `immune_children`."""
        self.step("hits", patients=patients)
        if self.slots.limits:
            self.step("results")
            decisive = [code for code in unread.DECISIVE_RESULTS if code in self.tables.tests]
            self.view(
                "clashes",
                patients=patients,
                is_checked=one_of(
                    "code", {*decisive, *(c for *codes, _ in self._parts for c in codes)}
                ),
                is_decisive=one_of("code", decisive),
                factor=unread.CLASHING_FACTOR,
                amount=double(unread.CLASHING_AMOUNT),
            )
        self.view("unrefuted")
        if self.slots.has_causes:
            self.step("confirmed")
            self.step("excused")
        self.step("unexplained", read_once=True)
        self.step("recurrent")
        self.view("syndromes")
        self.step("tentative")
        query = self.sql(
            "facts",
            patients=patients,
            explained=self.slots.places[EXPLAINED],
            tentative_words=self.slots.tentative_words,
        )
        self.engine.step("immune_profiles", query)
        self.engine.forget("immune_hits")

    def _share_implied(self) -> set[str]:
        """Make `immune_implied`, if any row implies a code, and give those codes."""
        connection, kinds = self.engine.connection, self.reading.tally.kinds
        codes = [c for c in kinds if c in implied_codes.CODES or kinds[c] in implied_codes.KINDS]
        if not codes:
            return set()
        is_other = one_of("events.code", codes)
        cells = ", ".join(OtherRow._fields)
        found = connection.sql(f"SELECT DISTINCT {cells} FROM events WHERE {is_other}").fetchall()
        rows = [
            row._asdict() | {"implied": code}
            for row in map(OtherRow._make, found)
            if (code := implied_code(row, self.tables))
        ]
        if not rows:
            return set()
        view = load_sql(
            "immune/population/sql/implied",
            implications=store(connection, dict.fromkeys(rows[0], "VARCHAR"), rows),
            cells=OtherRow._fields[2:],
            is_other=is_other,
            prolonged=literal(implied_codes.PROLONGED),
            after=double(implied_codes.PROLONGED_AFTER),
        )
        connection.execute(f"CREATE TEMP VIEW immune_implied AS {view}")
        self.engine.share("immune_implied")
        return {implied_codes.PROLONGED, *(row["implied"] for row in rows)}


@contextmanager
def open_population(
    path: Records, options: ReadOptions | None, network: Network, spark: str | None, out: Path
) -> Iterator[CodedPopulation]:
    with open_source(path, for_immune(options or ReadOptions())) as source:
        refuse_without_diagnoses(source.path, source.reading, network.catalogue, is_screen=True)
        with engine_for(source.connection, spark, out) as engine:
            yield CodedPopulation(engine, source.reading, network)


def double(number: float) -> str:
    """A literal that neither engine takes for a decimal."""
    return f"{number:.17e}"
