"""`febris sepsis prepare`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from febris.cli.options import Commands
from febris.cli.reading import add_reading, reading_of

if TYPE_CHECKING:
    from febris.sepsis.cohort import Cohort


def register(commands: Commands) -> None:
    summary = "find the sepsis stays in ICU records and write a cohort folder"
    parser = commands.add_parser("prepare", help=summary, description=summary)
    parser.add_argument("source", type=Path, metavar="SOURCE", help="a file or a database's folder")
    parser.add_argument("--out", type=Path, required=True, metavar="COHORT", help="folder to write")
    parser.add_argument(
        "--preset",
        choices=("default", "paper"),
        default="default",
        help="'paper' keeps to OptAB's drugs and inputs, and drops stays with another antibiotic",
    )
    parser.add_argument(
        "--variables",
        action="extend",
        type=lambda names: [name.strip() for name in names.split(",") if name.strip()],
        default=[],
        metavar="A,B",
        help="further labs or vitals for the model to read, such as crp,albumin",
    )
    parser.add_argument(
        "--select-variables",
        action="store_true",
        help="choose the inputs from all labs and vitals by the paper's rule, in place of its 11",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="the seed you will train with; only its training patients are learned from",
    )
    add_reading(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from febris.display.console import warn
    from febris.sepsis.cohort import prepare

    cohort = prepare(
        options.source,
        options.out,
        reading_of(options),
        preset=options.preset,
        variables=options.variables,
        select_variables=options.select_variables,
        seed=options.seed,
    )
    _show(cohort)
    for note in cohort.summary.notes:
        warn(note)
    if not cohort.summary.patients:
        warn("No stay can be trained on. The table of steps shows where they were left out.")


def _show(cohort: "Cohort") -> None:
    from febris.display.console import plain_table, stdout_console

    console, summary, selection = stdout_console(), cohort.summary, cohort.summary.selection
    console.print(f"Source: {cohort.source}{', SIMULATED patients' if cohort.simulated else ''}")
    if summary.organs_measured:
        organs = (f"{organ} {share:.0%}" for organ, share in summary.organs_measured.items())
        console.print(f"Sepsis: {summary.sepsis_definition}")
        console.print(f"Hours with each organ measured: {', '.join(organs)}")

    steps = plain_table("Step", ">Kept", ">Left out", "Why")
    for step in summary.steps:
        left_out = (f"{step.removed:,}", step.reason) if step.removed else ()
        steps.add_row(step.label, f"{step.stays:,}", *left_out)
    drugs = plain_table("Antibiotic", ">Sepsis stays", ">Share", ">Died in 90 days", "")
    has_deaths = any(use.deaths for use in summary.drugs)  # Else the source may not record them.
    for use in summary.drugs:
        mortality = f"{use.deaths / use.stays:.0%}" if use.stays and has_deaths else ""
        column = "modelled" if use.modelled else "pooled" if use.pool else ""
        drugs.add_row(use.label, f"{use.stays:,}", f"{use.share:.0%}", mortality, column)
    console.print(steps, drugs)

    if selection.applied:
        chosen = plain_table("Variable", ">Measured in", ">Largest |Spearman|", "")
        for one in (one for one in selection.candidates if one.code in selection.variables):
            known = [abs(value) for value in one.correlations if value is not None]
            figures = f"{one.share:.0%}", f"{max(known):.2f}" if known else ""
            chosen.add_row(one.label, *figures, "" if one.selected else "an outcome")
        chosen.caption = (
            f"of {len(selection.candidates)}, on {selection.patients:,} training patients"
        )
        console.print(chosen)
    endings = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in summary.endings.items())
    console.print(
        f"For training: {summary.steps[-1].stays:,} stays of {summary.patients:,} patients, "
        f"{summary.hours:,} hours." + (f" Endings: {endings}." if endings else "")
    )
    console.print(f"Wrote {cohort.path}", soft_wrap=True)
