"""What reading a source found."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from febris.errors import InputError
from febris.events.checking.in_database import Checked
from febris.events.checking.tally import Tally, commonest
from febris.events.options import ReadOptions
from febris.events.vocabulary.unknown_names import nearest_code
from febris.sources.translation import Translation

_MOST_NAMED = 5
_MOST_COMPARED = 200
# The line of DuckDB's long message that says what is wrong with a row of text.
_CSV_CAUSE = r"^(Error when converting|Expected Number|Invalid unicode|Value with|Maximum line).*"


@dataclass(frozen=True)
class Reading:
    format: str
    notes: tuple[str, ...]  # what was missing or passed over, with no patient's data
    absent: frozenset[str]
    sepsis_definition: str
    tally: Tally
    source_notes: tuple[str, ...]  # the notes that do not come from the tally
    is_partial: bool  # the source passed something over before the rows were checked

    @classmethod
    def of(cls, name: str, source: Translation, checked: Checked, options: ReadOptions) -> Self:
        told, zone, tally = source.notes, checked.clock.zone, checked.tally
        if zone and not options.timezone:
            told += (f"Times are shown at {zone}. For another clock, give --timezone.",)
        notes, is_partial = (*told, *_notes(tally, options)), bool(source.notes)
        return cls(name, notes, source.absent, source.sepsis_definition, tally, told, is_partial)

    @property
    def codes(self) -> Counter[str]:
        """The rows of each checked code, before repeats were dropped."""
        return self.tally.codes

    @property
    def unrecognised(self) -> Counter[str]:
        """The rows of each unknown or malformed code, as it was written."""
        return self.tally.unrecognised

    @property
    def simulated(self) -> bool:
        return "simulated" in self.codes

    @property
    def has_other_wards(self) -> bool:
        """A database that marks its ICU stays also holds patients who had none."""
        return self.format != "events" and "icu_admission" in self.codes


def _notes(tally: Tally, options: ReadOptions) -> Iterator[str]:
    if tally.out_of_range:
        yield f"Values outside their plausible range were not used: {_counts(tally.out_of_range)}."
    if tally.empty:
        yield f"Rows with no value: {_counts(tally.empty)}."
    if tally.unreadable:
        rows = tally.unreadable.total()
        yield f"Rows with an unreadable value, unit or time were not used: {rows:,}."
    if tally.without_id:
        yield f"Of these, {tally.without_id:,} had no subject_id, and may be any patient's."
    if tally.doubtful:
        yield f"Rows that were used, but may have been misread: {tally.doubtful.total():,}."
    if tally.left_out:
        yield f"Rows that do not count: {_counts(tally.left_out, joint='×')}."
    if tally.unrecognised:
        compared = commonest(tally.unrecognised)[:_MOST_COMPARED]
        near = dict.fromkeys(nearest_code(code, options.site) for code, _ in compared)
        ours = [code for code in near if code and ":" not in code][:_MOST_NAMED]
        hint = f", some close to {', '.join(ours)}" if ours else ""
        yield (
            f"Rows with unknown codes were not used: {tally.unrecognised.total():,}{hint}. "
            "'febris check' lists them."
        )


def _counts(counts: Counter[str], joint: str = "of") -> str:
    named = [f"{rows:,} {joint} {code}" for code, rows in commonest(counts)[:_MOST_NAMED]]
    return ", ".join(named) + (", and more" if len(counts) > _MOST_NAMED else "")


@contextmanager
def explaining_errors(path: Path) -> Iterator[None]:
    """DuckDB's complaint about the input becomes a refusal. Any other is a fault of our own."""
    import duckdb

    try:
        yield
    except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException):
        raise
    except duckdb.OutOfMemoryException:
        raise  # `connect` words it.
    except duckdb.Error as error:
        headline = str(error).partition("\n")[0].split("Error: ", 1)[-1].rstrip(".")
        if isinstance(error, duckdb.IOException) and "write" in headline:
            raise OSError(f"The temporary folder cannot be written to: {headline}") from error
        file = re.search(r"^\s*file = (.*)$", str(error), re.MULTILINE)
        cause = re.search(_CSV_CAUSE, str(error), re.MULTILINE)
        detail = f"{headline}. {cause[0] if cause else ''}".strip()[:300]
        raise InputError(
            f"{file[1] if file and path.is_dir() else path} cannot be read: {repr(detail)[1:-1]}\n"
            "Export it again: whole, and any text in UTF-8."
        ) from error
