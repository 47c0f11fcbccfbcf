"""The committee's commands: `sepsis audit`, `sepsis usage` and `sepsis rules`."""

import argparse
from pathlib import Path

from febris.cli.options import Commands, add_site, site_of
from febris.cli.reading import add_reading, reading_of
from febris.errors import InputError

_MOST_LISTED = 15


def register(commands: Commands) -> None:
    summary = "score a log of advice against what grew and what was done"
    audit = commands.add_parser("audit", help=summary, description=summary)
    audit.add_argument("log", type=Path, metavar="LOG", help="from 'ward --log' or 'serve --log'")
    audit.add_argument("source", type=Path, metavar="SOURCE", help="the records, as they are now")
    audit.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder to write")
    add_reading(audit)
    audit.set_defaults(run=_audit)

    summary = "count days of therapy per 1,000 days present"
    usage = commands.add_parser("usage", help=summary, description=summary)
    usage.add_argument("source", type=Path, metavar="SOURCE", help="an events file or any source")
    usage.add_argument("--out", type=Path, required=True, metavar="FILE", help="the CSV to write")
    usage.add_argument("--html", type=Path, metavar="FILE", help="also write a page with a chart")
    usage.add_argument(
        "--by",
        choices=("drug", "aware", "route"),
        default="drug",
        help="count by drug (the default), WHO AWaRe group or route",
    )
    add_reading(usage)
    usage.set_defaults(run=_usage)

    summary = "write the clinical tables as a workbook, or list a site's edits to them"
    rules = commands.add_parser("rules", help=summary, description=summary)
    rules.add_argument("--out", type=Path, metavar="FILE", help="the workbook to write (.xlsx)")
    add_site(rules)
    rules.set_defaults(run=_rules)


def _audit(options: argparse.Namespace) -> None:
    from febris.sepsis.evaluation.audit import audit, summary

    metrics = audit(options.log, options.source, options.out, reading_of(options))
    print(("SIMULATED: " if metrics["simulated"] else "") + "\n".join(summary(metrics)))
    print(f"Report written to {options.out / 'report.html'}, beside metrics.json.")


def _usage(options: argparse.Namespace) -> None:
    from febris.display.console import plain_table, stdout_console
    from febris.sepsis.unit.usage import USAGE_FILE, usage
    from febris.sepsis.unit.usage_page import USAGE_PAGE, usage_page

    USAGE_FILE.check_replaceable(options.out, options.source)
    if options.html:
        USAGE_PAGE.check_replaceable(options.html, options.source)
    counted = usage(options.source, reading_of(options), options.by)
    counted.save(options.out)
    if options.html:
        with USAGE_PAGE.replacing(options.html) as draft:
            draft.write_text(usage_page(counted), encoding="utf-8")
    rows = [
        (counted.label(row.group), f"{row.days_of_therapy:,}", f"{row.per_1000:,.1f}")
        for row in counted.totals[:_MOST_LISTED]
    ]
    print(("SIMULATED: " if counted.is_simulated else "") + counted.summary)
    if rows:
        headers = ("Most used", ">Days of therapy", ">Per 1,000 days present")
        stdout_console().print(plain_table(*headers, rows=rows))
    print(f"Each month is in {options.out}.")


def _rules(options: argparse.Namespace) -> None:
    from febris.display.console import plain_table, stdout_console
    from febris.sepsis.advice.decision import Brief
    from febris.sepsis.rule_book import edits, write_rules

    if not (options.out or options.site):
        raise InputError("Give --out FILE.xlsx to write the tables, or --site FILE to list edits.")
    site = site_of(options)
    Brief().formulary(site)  # It refuses a wrong cell.
    if listed := list(edits(site)):
        stdout_console().print(plain_table("Table", "Row", "Edit", rows=listed))
    elif options.site:
        print(f"{options.site} changes nothing.")
    if options.out:
        sheets = write_rules(options.out, site)
        rows = sum(len(sheet.rows) for sheet in sheets)
        print(f"{len(sheets)} tables ({rows:,} rows) are in {options.out}; --site reads it back.")
