"""`febris sepsis antibiogram`."""

import argparse
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from febris.cli.options import Commands
from febris.cli.reading import add_reading, reading_of

if TYPE_CHECKING:
    from febris.events.options import ReadOptions
    from febris.sepsis.antibiogram import Antibiogram
    from febris.sepsis.antibiogram.rates import Origin


def register(commands: Commands) -> None:
    summary = "learn a site's pathogens and resistance from its cultures"
    parser = commands.add_parser("antibiogram", help=summary, description=summary)
    parser.add_argument(
        "source", type=Path, metavar="SOURCE", help="records, a cohort, or a laboratory's export"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="JSON, for recommend --antibiogram"
    )
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="the cumulative table and the cover by syndrome"
    )
    parser.add_argument("--since", type=_date, metavar="DATE", help="infections from this day on")
    parser.add_argument("--before", type=_date, metavar="DATE", help="and before this day")
    add_reading(parser)
    parser.set_defaults(run=run)


def _date(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write it as 2030-01-31, not {text!r}") from None


def run(options: argparse.Namespace) -> None:
    from febris.sepsis.antibiogram import antibiogram_page
    from febris.sepsis.antibiogram.printout import ANTIBIOGRAM_PAGE
    from febris.sepsis.antibiogram.rates import RATES_FILE

    RATES_FILE.check_replaceable(options.out, options.source)
    if options.html:
        ANTIBIOGRAM_PAGE.check_replaceable(options.html, options.source)
    reading = reading_of(options)
    antibiogram = _learned(options.source, reading, options.since, options.before)
    antibiogram.save(options.out)
    if options.html:
        with ANTIBIOGRAM_PAGE.replacing(options.html) as draft:
            draft.write_text(antibiogram_page(antibiogram, reading.site), encoding="utf-8")
    if antibiogram.learned_from:
        print(_summary(antibiogram.learned_from))
    print(f"Wrote {options.out}" + (f" and {options.html}." if options.html else "."))


def _learned(
    source: Path, reading: "ReadOptions", since: datetime | None, before: datetime | None
) -> "Antibiogram":
    from febris.sepsis.antibiogram.learning import learn_antibiogram, learn_from_shards
    from febris.sepsis.cohort.folder import Cohort

    if not Cohort.matches(source):
        return learn_antibiogram(source, reading, since=since, before=before)
    cohort = Cohort.open(source)
    name, site = f"the sepsis cohort of {cohort.source}", cohort.site.overlaid(reading.site)
    return learn_from_shards(cohort.shards(), site, name, cohort.simulated, since, before)


def _summary(origin: "Origin") -> str:
    from febris.display.prose import counted
    from febris.sepsis.antibiogram.rates import set_aside_words

    patients = counted(origin.patients, "simulated patient" if origin.simulated else "patient")
    return (
        f"Learned from {counted(origin.isolates, 'first isolate')} of "
        f"{counted(origin.infections, 'infection')} in {patients}, "
        f"{origin.first_month} to {origin.last_month}.\n{set_aside_words(origin.set_aside)}"
    ).strip()
