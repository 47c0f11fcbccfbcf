import argparse
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from febris.cli.options import Commands
from febris.cli.reading import add_reading, reading_of
from febris.cli.recommend import add_antibiogram
from febris.cli.ward import add_log, log_of
from febris.errors import InputError

_SUMMARY = "the web app, the REST API and CDS Hooks"


def register(commands: Commands) -> None:
    parser = commands.add_parser("serve", help=_SUMMARY, description=f"Serve {_SUMMARY}.")
    parser.add_argument("--port", type=int, default=8000, metavar="P", help="default: 8000")
    parser.add_argument("--model", type=Path, help="a sepsis model, for forecasts")
    add_antibiogram(parser)
    parser.add_argument(
        "--ward", type=Path, metavar="SOURCE", help="the unit's records, read again on a change"
    )
    parser.add_argument(
        "--ward-at",
        metavar="TIME",
        help="the unit as it was then (default: the source's last time)",
    )
    add_log(parser)
    parser.add_argument("--cohort", type=Path, help="a cohort folder to pick patients from")
    parser.add_argument("--network", type=Path, help="a fitted immunodeficiency network")
    parser.add_argument(
        "--population", type=Path, metavar="INPUT", help="records to screen and list"
    )
    parser.add_argument(
        "--reviews", type=Path, metavar="FILE", help="where that list's review marks are kept (CSV)"
    )
    parser.add_argument(
        "--host", help="where to listen (default: 127.0.0.1); beyond loopback, set FEBRIS_TOKEN"
    )
    parser.add_argument(
        "--access", type=Path, metavar="FILE", help="users, TLS and record systems (TOML)"
    )
    add_reading(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from febris.immune import Network
    from febris.sepsis.advice.decision import Brief
    from febris.sepsis.cohort import Cohort
    from febris.web import Access, Tools, serve

    access, reading = Access.load(options.access, options.host), reading_of(options)
    access.check()
    if options.ward_at and not options.ward:
        raise InputError("--ward-at needs --ward, which names the unit's records.")
    brief = Brief.opened(options.model, options.antibiogram)
    cohort = Cohort.open(options.cohort) if options.cohort else None
    if cohort:
        # As in `recommend`, the file given now is laid over the one that the cohort was made with.
        reading = replace(reading, site=cohort.site.overlaid(reading.site))
    network = Network.load(options.network, site=reading.site)
    immune = {"population_source": options.population, "reviews": options.reviews}
    ward = {"ward_source": options.ward, "ward_time": options.ward_at, "log": log_of(options)}
    rates = brief.antibiogram
    tools = Tools(brief.model, network, reading, cohort, antibiogram=rates, **immune, **ward)
    with suppress(KeyboardInterrupt):
        serve(tools, access, options.port)
