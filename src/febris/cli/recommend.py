"""`sepsis recommend` and `sepsis replay`."""

import argparse
import sys
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from febris.cli.options import Commands
from febris.cli.reading import add_reading, reading_of
from febris.errors import InputError

if TYPE_CHECKING:
    from febris.cli.answers import Printer
    from febris.events.options import ReadOptions

_MOST_ON_A_PAGE = 200
_REPLAYED_AT_ONCE = 8


def register(commands: Commands) -> None:
    recommend = _parser(commands, "recommend", "advise on each patient's antibiotics")
    recommend.add_argument(
        "--at", metavar="TIME", help="decide on what was known then (default: the last report)"
    )
    recommend.add_argument("--html", type=Path, metavar="FILE", help="also write a page")
    recommend.add_argument(
        "--explain", action="store_true", help="also show what each stage found, and its row"
    )
    recommend.set_defaults(run=_recommend)
    replay = _parser(commands, "replay", "replay the advice through a stay, beside what was given")
    replay.add_argument(
        "--compare",
        nargs="?",
        type=Path,
        const=False,
        metavar="EARLIER",
        help="show only the advice that --site changes, from the shipped rules or an earlier file",
    )
    replay.add_argument("--log", type=Path, metavar="FILE", help="also log it, for 'sepsis audit'")
    replay.set_defaults(run=_replay)


def _parser(commands: Commands, name: str, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="an events file, any other source, or a cohort"
    )
    parser.add_argument("--model", type=Path, help="a model folder, for forecasts")
    add_antibiogram(parser)
    parser.add_argument("--drugs", metavar="A,B,C", help="advise only these drugs")
    parser.add_argument(
        "--regimen",
        action="append",
        default=[],
        metavar="A+B",
        help="also assess and list this regimen; may be repeated",
    )
    parser.add_argument("--subject", metavar="ID", help="only this patient")
    parser.add_argument("--json", action="store_true", help="print one JSON object an answer")
    parser.add_argument(
        "--survivors",
        action="store_true",
        help="rank by the survivors' SOFA (default: a death counts as the worst SOFA)",
    )
    add_reading(parser)
    return parser


def add_antibiogram(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--antibiogram",
        type=Path,
        metavar="FILE",
        help="the site's own rates, from 'sepsis antibiogram' (default: published rates)",
    )


def _reading(options: argparse.Namespace) -> "ReadOptions":
    reading = reading_of(options)
    rows = [{"name": "count_deaths", "value": False}] if options.survivors else []
    return replace(reading, site=reading.site.changed({"policy": rows}))


def _printer(options: argparse.Namespace) -> "Printer":
    from febris.cli.answers import Printer
    from febris.sepsis.advice.decision import Brief

    brief = Brief.opened(options.model, options.antibiogram, options.drugs, options.regimen)
    return Printer(brief, options.json, sys.stdout.isatty(), sys.stdout.encoding or "utf-8")


def _recommend(options: argparse.Namespace) -> None:
    from febris.events.checking.times import moment
    from febris.sepsis.unit.patients import case_shards, each_advice

    printer, reading = replace(_printer(options), explains=options.explain), _reading(options)
    if not options.html:
        at, reading = moment(options.at, reading)
        printer = replace(printer, at=at)
        shards = case_shards(options.input, printer.brief, options.subject, reading)
        printer.print_each(printer.advice, shards)
        return
    from febris.sepsis.advice.page import PAGE_FILE, advice_page

    PAGE_FILE.check_replaceable(options.html, options.input)
    answers = each_advice(options.input, printer.brief, options.at, options.subject, reading)
    kept = list(islice(answers, _MOST_ON_A_PAGE + 1))
    if len(kept) > _MOST_ON_A_PAGE:
        raise InputError(f"A page holds {_MOST_ON_A_PAGE} answers. Choose one with --subject.")
    with PAGE_FILE.replacing(options.html, options.input) as draft:
        draft.write_text(advice_page(kept), encoding="utf-8")
    sys.stdout.writelines(map(printer.shown, kept))


def _replay(options: argparse.Namespace) -> None:
    from febris.sepsis.unit.patients import case_shards

    is_comparison = options.compare is not None
    if is_comparison and (options.log or not options.site):
        raise InputError("--compare needs the edited rules as --site, and takes no --log.")
    printer, reading = _printer(options), replace(_reading(options), is_study=True)
    brief = printer.brief
    read = partial(case_shards, options.input, brief, options.subject, size=_REPLAYED_AT_ONCE)
    if options.log:
        from febris.sepsis.unit.log import AdviceLog

        log, model, rates = AdviceLog(options.log, silent=True), brief.model, brief.antibiogram
        printer = replace(printer, remember=lambda each: log.remember(each, model, rates, "replay"))
    if is_comparison:
        earlier = _reading(argparse.Namespace(**vars(options) | {"site": options.compare or None}))
        sides = read(replace(earlier, is_study=True), quiet=True), read(reading)
        pairs = zip(*map(chain.from_iterable, sides), strict=True)
        shards = iter(lambda: list(islice(pairs, _REPLAYED_AT_ONCE)), [])
        counts = printer.print_each(printer.differences, shards)
    else:
        counts = printer.print_each(printer.reviews, read(reading))
    if not counts["reviews"]:
        raise InputError(
            f"{options.input} has no stay with sepsis to replay. Add a sepsis_onset row, "
            "or the cultures and antibiotics that establish it."
        )
    if is_comparison:
        print(
            "The edits change {changed_reviews:,} of {reviews:,} reviews, for {changed_patients:,} "
            "of {patients:,} patients.".format_map(counts),
            file=sys.stderr if options.json else sys.stdout,
        )
