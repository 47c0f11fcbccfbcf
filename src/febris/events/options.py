"""How records are to be read."""

from dataclasses import InitVar, dataclass, fields
from datetime import datetime, time, tzinfo
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from febris.display.prose import quoted
from febris.errors import InputError
from febris.events.schema import Kind
from febris.events.vocabulary.dictionary_file import with_dictionary
from febris.io.typed import check_fields
from febris.site import SHIPPED, Site

Format = Literal["events", "mimic-iv", "meds", "eicu", "amsterdam", "omop", "phenopackets", "fhir"]


@dataclass(frozen=True)
class ReadOptions:
    format: Format | None = None  # told from the layout when left out
    site: Site = SHIPPED
    # A site's own column names, codes and units.
    mapping: Annotated[Path, lambda path, _: Path(path)] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    timezone: str | None = None  # a name or an offset: the clock for times that carry a zone
    # A source may skip the tables that hold none of these kinds.
    kinds: frozenset[Kind] = frozenset(Kind)
    # Also keep labs and vitals outside the vocabulary, as `other:<label>`, for variable selection.
    all_measurements: bool = False
    # Keep only the patients with a row in so many days up to a time, by default the source's last.
    recent: tuple[float, datetime | None] | None = None
    # A file is refused if more than this share of its patients have a row that cannot be read.
    tolerated_share: float = 0.1
    # So many rows with no subject_id are only counted. One more refuses the file.
    tolerated_without_id: int = 0
    # For a study of the past: a culture's result with no time of its own gets the usual delay.
    is_study: bool = False
    # A file from `febris check --dictionary`. Its corrections become part of `site`.
    dictionary: InitVar[str | Path | None] = None

    def __post_init__(self, dictionary: str | Path | None) -> None:
        for name in ("format", "date_order"):
            if isinstance(word := getattr(self, name), str):
                object.__setattr__(self, name, word.lower())
        if not isinstance(self.site, Site):
            raise InputError(f"site is {self.site!r}, and must be a Site. Use Site.load(path).")
        check_fields(self, *(f.name for f in fields(self) if f.name not in ("site", "recent")))
        if dictionary:
            object.__setattr__(self, "site", with_dictionary(self.site, Path(dictionary)))
        zone_named(self.timezone)


def zone_named(name: str | None) -> tzinfo | None:
    if not name:
        return None
    try:
        return time.fromisoformat(f"00:00{name}").tzinfo if name[0] in "+-" else ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        raise InputError(
            f"There is no time zone {quoted(name)}. Name one such as Europe/Berlin, UTC or +01:00."
        ) from None
