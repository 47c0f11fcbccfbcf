"""The words by which every source tells a vasopressor, an ICU, or a row that is not a dose."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from febris.io.typed import Pattern
from febris.site import Site


@dataclass(frozen=True)
class SourcePattern:
    pattern: Pattern  # searched for in lower-case text, in Python and in SQL
    use: str
    meaning: str = ""


@lru_cache
def patterns_by_use(site: Site) -> Mapping[str, list[SourcePattern]]:
    by_use: dict[str, list[SourcePattern]] = {}
    for row in site.table("source_patterns", SourcePattern):
        by_use.setdefault(row.use, []).append(row)
    return by_use


def matched(use: str, text: str, site: Site) -> str | None:
    """The meaning of the first pattern that is found, as the SQL macro `match_<use>` gives it."""
    written = text.lower()
    return next((r.meaning for r in patterns_by_use(site)[use] if r.pattern.search(written)), None)
