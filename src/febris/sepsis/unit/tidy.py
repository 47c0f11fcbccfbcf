"""Advice and forecasts as tidy Arrow tables, for a notebook. Each is a view of `Advice.to_json`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Any

import pyarrow as pa

from febris.sepsis.advice.answer import Advice

Answer = dict[str, Any]
Answers = Advice | Iterable[Advice]

_NUMBERS = ("cover", "cover_low", "cover_high", "score", "death", "kidney_injury")
# Every other column is text.
_TYPES = dict.fromkeys((*_NUMBERS, "mean", "low", "high"), pa.float64())
_TYPES |= dict.fromkeys(("at", "next_review", "time"), pa.timestamp("us"))
_TYPES |= {"hour": pa.int64(), "is_recommended": pa.bool_()}


def advice_table(advice: Answers) -> pa.Table:
    """One row an answer. A regimen is its drugs joined by `+`."""

    def rows(answer: Answer) -> Iterator[Sequence[Any]]:
        covers = [r["cover"] for r in answer["regimens"] if r["drugs"] == answer["recommended"]]
        yield (
            answer["action"],
            *(_joined(answer[name]) for name in ("recommended", "running", "stop")),
            covers[0]["chance"] if any(covers) else None,
            answer["infection"]["source"],
            datetime.fromisoformat(answer["next_review"]),
            answer["headline"],
            _joined(dict.fromkeys(alert["kind"] for alert in answer["alerts"]), ";"),
        )

    columns = ("action", "recommended", "running", "stop", "cover", "source", "next_review")
    return _table(advice, (*columns, "headline", "alerts"), rows)


def regimen_table(advice: Answers) -> pa.Table:
    """One row for each regimen of each answer."""

    def rows(answer: Answer) -> Iterator[Sequence[Any]]:
        for one in answer["regimens"]:
            cover = map((one["cover"] or {}).get, ("chance", "low", "high"))
            forecast = one["score"], one["death"], (one["risks"] or {}).get("kidney_injury")
            reasons = _joined((reason["message"] for reason in one["reasons"]), " ")
            is_recommended = one["drugs"] == answer["recommended"]
            yield _joined(one["drugs"]), one["status"], is_recommended, *cover, *forecast, reasons

    return _table(advice, ("regimen", "status", "is_recommended", *_NUMBERS, "reasons"), rows)


def alert_table(advice: Answers) -> pa.Table:
    """One row an alert."""
    columns = ("kind", "urgency", "rule", "message")
    return _table(advice, columns, lambda answer: map(itemgetter(*columns), answer["alerts"]))


def forecast_table(advice: Answers) -> pa.Table:
    """One row for each regimen, outcome and hour. Without a model it has no rows."""

    def rows(answer: Answer) -> Iterator[Sequence[Any]]:
        at = datetime.fromisoformat(answer["at"])
        for one in answer["regimens"]:
            for outcome, band in (one["forecast"] or {}).items():
                hours = enumerate(zip(band["mean"], band["low"], band["high"], strict=True), 1)
                for hour, values in hours:
                    yield _joined(one["drugs"]), outcome, hour, at + timedelta(hours=hour), *values

    return _table(advice, ("regimen", "outcome", "hour", "time", "mean", "low", "high"), rows)


def _joined(texts: Iterable[str] | None, joint: str = "+") -> str | None:
    return joint.join(texts or ()) or None


def _table(
    advice: Answers, columns: Sequence[str], rows_of: Callable[[Answer], Iterable[Sequence[Any]]]
) -> pa.Table:
    """Every table starts with the same three columns, by which they can be joined."""
    names, rows = ("subject_id", "stay_id", "at", *columns), []
    for one in [advice] if isinstance(advice, Advice) else advice:
        answer = one.to_json()
        key = (answer["subject_id"], answer["stay_id"], one.at)
        rows += [dict(zip(names, (*key, *row), strict=True)) for row in rows_of(answer)]
    return pa.Table.from_pylist(rows, pa.schema({n: _TYPES.get(n, pa.string()) for n in names}))
