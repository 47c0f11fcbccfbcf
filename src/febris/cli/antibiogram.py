"""`febris sepsis antibiogram`."""

import argparse
from datetime import datetime
from pathlib import Path

from febris.cli.options import Commands
from febris.cli.reading import add_reading, reading_of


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
    from febris.display.prose import counted
    from febris.sepsis.antibiogram.learning import learn_antibiogram, learn_from_shards
    from febris.sepsis.antibiogram.printout import ANTIBIOGRAM_PAGE, antibiogram_page
    from febris.sepsis.antibiogram.rates import RATES_FILE, set_aside_words
    from febris.sepsis.cohort import Cohort

    RATES_FILE.check_replaceable(options.out, options.source)
    if options.html:
        ANTIBIOGRAM_PAGE.check_replaceable(options.html, options.source)
    reading, period = reading_of(options), {"since": options.since, "before": options.before}
    if Cohort.matches(options.source):
        cohort = Cohort.open(options.source)
        name, site = f"the sepsis cohort of {cohort.source}", cohort.site.overlaid(reading.site)
        antibiogram = learn_from_shards(cohort.shards(), site, name, cohort.simulated, **period)
    else:
        antibiogram = learn_antibiogram(options.source, reading, **period)
    antibiogram.save(options.out)
    if options.html:
        with ANTIBIOGRAM_PAGE.replacing(options.html) as draft:
            draft.write_text(antibiogram_page(antibiogram, reading.site), encoding="utf-8")
    if origin := antibiogram.learned_from:
        patients = counted(origin.patients, "simulated patient" if origin.simulated else "patient")
        summary = (
            f"Learned from {counted(origin.isolates, 'first isolate')} of "
            f"{counted(origin.infections, 'infection')} in {patients}, "
            f"{origin.first_month} to {origin.last_month}.\n{set_aside_words(origin.set_aside)}"
        )
        print(summary.strip())
    print(f"Wrote {options.out}" + (f" and {options.html}." if options.html else "."))
