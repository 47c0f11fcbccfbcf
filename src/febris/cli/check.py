"""`febris check`: what febris makes of a set of records."""

import argparse
from pathlib import Path

from febris.cli.options import Commands, site_of
from febris.cli.reading import add_reading, reading_of


def register(commands: Commands) -> None:
    summary = "say what is recognised, converted, out of range and ignored in your records"
    parser = commands.add_parser("check", help=summary, description=summary)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("source", nargs="?", type=Path, metavar="SOURCE", help="a file or folder")
    subject.add_argument("--codes", action="store_true", help="list the codes and their units")
    parser.add_argument(
        "--draft",
        action="store_true",
        help="print a mapping to edit for a folder of tables, as for any that is not recognised",
    )
    add_reading(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from febris.cli.check_text import code_list, report
    from febris.display.console import stdout_console, warn
    from febris.sources import open_source

    console, dictionary = stdout_console(), options.dictionary
    if dictionary and not (dictionary.exists() and dictionary.stat().st_size):
        options.dictionary = None  # It is yet to be written.
    reading_options = reading_of(options)
    if options.codes:
        console.print(code_list(reading_options.site))
        return
    if options.draft or not (options.mapping or options.format or _is_known(options.source)):
        from febris.cli.check_draft import drafted

        print(drafted(options.source, reading_options.site))
        warn("This is a draft. Save it, correct it, and check again with --mapping FILE.")
        return
    if dictionary:
        from febris.cli.check_dictionary import write_dictionary

        site = site_of(options)
        names, unknown = write_dictionary(options.source, reading_options, dictionary, site)
        print(f"Wrote {names:,} names to {dictionary}, {unknown:,} of them unknown.\n")
    with open_source(options.source, reading_options, quiet=True) as source:
        console.print(report(source.connection, source.reading, source.site))


def _is_known(path: Path) -> bool:
    from febris.errors import InputError
    from febris.sources.events_file import matches
    from febris.sources.translation import format_of

    try:
        if format_of(path) != "events" or matches(path):
            return True
    except InputError:
        return False
    import pyarrow.parquet as pq

    # Parquet files are one table's parts if each has codes, or all are alike.
    try:
        headers = {tuple(pq.read_schema(file).names) for file in path.glob("*.parquet")}
    except ValueError:
        return True  # Reading it will say what is wrong.
    is_alone = len(headers) < 2 and not any(path.glob("*.[ctx][sl]*"))  # CSV, TSV or Excel
    return is_alone or all("code" in names for names in headers)
