"""Numbers, times and lists in words."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

_LONGEST_QUOTE = 80


def number(value: float) -> str:
    """Enough digits that a value just past a limit does not read as the limit."""
    return f"{round(value, 4):.10g}"


def duration(length: timedelta) -> str:
    hours = length / timedelta(hours=1)
    if hours < 1:
        return "under an hour"
    return f"{hours:.0f} h" if hours < 120 else f"{hours / 24:.0f} days"


def day_and_time(time: datetime) -> str:
    return f"{time.day} {time:%b, %H:%M}"


def listing(items: Iterable[str], conjunction: str = "and") -> str:
    *others, last = dict.fromkeys(items)
    # "A + B and C" would be ambiguous.
    comma = "," if len(others) > 1 and any("+" in item for item in (*others, last)) else ""
    return f"{', '.join(others)}{comma} {conjunction} {last}" if others else last


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def in_sentence(label: str) -> str:
    """A label as it is written in the middle of a sentence, where "ALT" stays as it is."""
    return label if label[1:2].isupper() else label[:1].lower() + label[1:]


def excerpt(text: str) -> str:
    """A user's text, on one line, with nothing in it that a terminal would obey."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_QUOTE else line[: _LONGEST_QUOTE - 1] + "…"


def quoted(text: str) -> str:
    """A user's text in quotation marks, with any control character spelt out."""
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def some_of(texts: Sequence[str], most: int = 8, written: Callable[[str], str] = quoted) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(written, texts[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float) -> str:
    """Never 0% or 100%, which would claim a certainty that no finding gives."""
    if share < 0.001:
        return "<0.1%"
    if share > 0.99:
        return ">99%"
    return f"{100 * share:.{1 if share < 0.0995 else 0}f}%"


def times(ratio: float) -> str:
    return f"×{ratio:,.0f}" if ratio >= 10 else f"×{ratio:.2g}"
