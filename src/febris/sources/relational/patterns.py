"""The words by which every source tells a vasopressor, an ICU, or a row that is not a dose."""

from dataclasses import dataclass

from febris.io.typed import Pattern
from febris.site import Site


@dataclass(frozen=True)
class SourcePattern:
    pattern: Pattern  # searched for in lower-case text, in Python and in SQL
    use: str
    meaning: str = ""


def matched(use: str, text: str, site: Site) -> str | None:
    """The meaning of the first pattern that is found, as the SQL macro `match_<use>` gives it."""
    written = text.lower()
    rows = (row for row in site.table("source_patterns", SourcePattern) if row.use == use)
    return next((row.meaning for row in rows if row.pattern.search(written)), None)
