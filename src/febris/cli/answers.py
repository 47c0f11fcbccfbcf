"""What `recommend` and `replay` print, made a shard of patients at a time on every core."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from io import StringIO
from typing import Any, NamedTuple

from febris.cli import advice_text
from febris.cli.options import json_line, print_json
from febris.display.console import warn
from febris.io.workers import map_shards
from febris.sepsis.advice import Advice
from febris.sepsis.advice.decision import Brief
from febris.sepsis.unit.comparison import compared_reviews
from febris.sepsis.unit.patients import Case, Failure, advise_cases, isolated, unless_all_fail
from febris.sepsis.unit.reviews import reviews_of_case


class Printed(NamedTuple):
    """One patient's output."""

    text: str
    reviews: int = 0
    changed: int = 0  # of those reviews, in a comparison


class _Buffer(StringIO):
    """Stands in for standard output, so that text gets the same colours and characters."""

    def __init__(self, is_terminal: bool, encoding: str) -> None:
        super().__init__()
        self._is_terminal, self._encoding = is_terminal, encoding

    def isatty(self) -> bool:
        return self._is_terminal

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._encoding


@dataclass(frozen=True)
class Printer:
    """`advice`, `reviews` and `differences` are jobs for `print_each`."""

    brief: Brief
    as_json: bool
    is_terminal: bool
    encoding: str
    at: datetime | None = None
    explains: bool = False
    remember: Callable[[list[Advice]], object] | None = None  # the advice of a replay

    def print_each(
        self, job: Callable[[Sequence[Any]], list[Printed]], shards: Iterable[Iterable[Any]]
    ) -> Counter[str]:
        """Print in order, and count the reviews and patients."""
        counts = Counter[str]()
        # A worker can neither measure this terminal nor write the log in order.
        is_local = self.remember or (self.is_terminal and not self.as_json)
        results = (map if is_local else map_shards)(partial(isolated, job), shards)
        for one in unless_all_fail(one for shard in results for one in shard):
            if isinstance(one, Failure):
                warn(one.message)
                if self.as_json:
                    print_json(one.to_json())
            else:
                sys.stdout.write(one.text)
                counts.update(reviews=one.reviews, changed_reviews=one.changed)
                counts.update(patients=one.reviews > 0, changed_patients=one.changed > 0)
        return counts

    def advice(self, cases: Sequence[Case]) -> list[Printed]:
        return [Printed(self.shown(one)) for one in advise_cases(self.brief, self.at, cases)]

    def shown(self, advice: Advice) -> str:
        if self.as_json:
            explained = {"explanation": advice.explain()} if self.explains else {}
            return json_line(advice.fields() | explained)
        explanation = self._captured(advice_text.print_explanation, advice) if self.explains else ""
        return self._captured(advice_text.print_advice, advice) + explanation

    def reviews(self, cases: Sequence[Case]) -> list[Printed]:
        printed = []
        for reviews in (reviews_of_case(case, self.brief) for case in cases):
            if self.remember:
                self.remember([review.advice for review in reviews])
            if self.as_json or not reviews:
                text = "".join(json_line(r.advice.fields() | r.circumstances()) for r in reviews)
            else:
                text = self._captured(advice_text.print_reviews, reviews)
            printed.append(Printed(text, len(reviews)))
        return printed

    def differences(self, pairs: Sequence[tuple[Case, Case]]) -> list[Printed]:
        printed = []
        for reviews in (compared_reviews(*pair, self.brief) for pair in pairs):
            changed = [one for one in reviews if one.changed]
            if self.as_json or not changed:
                text = "".join(json_line(one.to_json()) for one in changed)
            else:
                text = self._captured(advice_text.print_differences, changed)
            printed.append(Printed(text, len(reviews), len(changed)))
        return printed

    def _captured(self, write: Callable[[Any], None], answer: Any) -> str:
        with redirect_stdout(_Buffer(self.is_terminal, self.encoding)) as buffer:
            write(answer)
        return buffer.getvalue()
