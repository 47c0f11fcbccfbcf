"""`febris sepsis evaluate`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from febris.cli.options import Commands


def register(commands: Commands) -> None:
    summary = "judge the advice against what grew and what was given, and a model's forecasts"
    parser = commands.add_parser("evaluate", help=summary, description=summary)
    parser.add_argument("cohort", type=Path, metavar="COHORT", help="a folder from 'prepare'")
    parser.add_argument(
        "--model", type=Path, help="a folder from 'train'; without one, no forecasts"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder to write")
    for name, default, meaning in (
        ("--patients", 3000, "evaluate a sample of this many, if there are more"),
        ("--replayed", 200, "replay the advice for this many patients"),
        ("--seed", 0, "for the samples and the bootstrap"),
    ):
        parser.add_argument(
            name, type=int, default=default, metavar="N", help=f"{meaning} (%(default)s)"
        )
    parser.add_argument(
        "--split-date",
        metavar="DATE",
        help="learn rates of cover before this date and test them after (default: by patient)",
    )
    parser.add_argument(
        "--stays",
        type=Path,
        metavar="FILE",
        help="also write a CSV row for each judged stay, for chart review; it holds patient data",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from febris.sepsis.evaluation import evaluate

    metrics = evaluate(
        options.cohort,
        options.model,
        options.out,
        patients=options.patients,
        replayed=options.replayed,
        split_date=options.split_date,
        seed=options.seed,
        stays=options.stays,
    )
    print_evaluation(metrics)
    print(f"Report written to {options.out / 'report.html'}, beside metrics.json.")
    if options.stays:
        print(f"Each judged stay is in {options.stays}, which holds patient data.")


def print_evaluation(metrics: dict[str, Any]) -> None:
    prefix = "SIMULATED: " if metrics["simulated"] else ""
    print(prefix + "\n".join([*_cover(metrics), *_forecasts(metrics)]))


def _cover(metrics: dict[str, Any]) -> Iterator[str]:
    from febris.sepsis.evaluation.formats import share, significant

    participants, cover = metrics["participants"], metrics["cover"]
    judged, stays = participants["cover_steps"][-1]["stays"], participants["sepsis_stays"]
    if cover is None:
        yield f"Bacteria grew in {judged:,} of {stays:,} sepsis stays: too few to judge cover."
        return
    yield f"{judged:,} of {stays:,} sepsis stays were judged against what grew."
    row = "{:<34}{:>7}{:>9}{:>18}{:>9}".format
    yield row("First regimen", "Stays", "Covered", "95% interval", "Breadth")
    for one in (one for one in cover["strategies"] if not one["is_fixed"]):
        value, low, high = (share(one["covered"][key]) for key in ("value", "low", "high"))
        breadth = significant(one["breadth"]["value"])
        settled = one["stays"] - one["unanswered"] - one["unsettled"]
        yield row(one["label"], f"{settled:,}", value, f"{low} to {high}", breadth)
        if one["unanswered"]:
            yield f"  It had no answer for {one['unanswered']:,} more."


def _forecasts(metrics: dict[str, Any]) -> Iterator[str]:
    from febris.sepsis.evaluation.accuracy import METHODS
    from febris.sepsis.evaluation.formats import share, significant

    if metrics["model"] is None:
        return
    cohort = metrics["cohort"]
    kind = "test patients" if cohort["is_training_cohort"] else "patients of another cohort"
    yield (
        f"\n{cohort['patients']:,} {kind} ({cohort['stays']:,} of those "
        f"{metrics['participants']['sepsis_stays']:,} stays), "
        f"{metrics['windows']['count']:,} forecasts of 48 hours."
    )
    row = "{:<24}{:>8}{:>17}{:>15}{:>14}".format
    yield row("RMSE", *METHODS.values(), "90% coverage")
    for outcome in metrics["outcomes"].values():
        pooled = outcome["pooled"] or {"errors": {}, "interval": {"coverage": {"value": None}}}
        rmse = {method: each["rmse"]["value"] for method, each in pooled["errors"].items()}
        errors = (significant(rmse.get(method)) for method in METHODS)
        coverage = share(pooled["interval"]["coverage"]["value"])
        yield row(f"{outcome['label']}, {outcome['unit']}", *errors, coverage)
    for injury, one in metrics["risks"].items():
        if one["auroc"]:
            own, last = (one[name]["value"] for name in ("auroc", "auroc_of_last_value"))
            yield (
                f"{injury.replace('_', ' ').capitalize()}: AUROC {own:.2f} (the last value alone "
                f"{last:.2f}); {share(one['all']['forecast'])} forecast, "
                f"{share(one['all']['observed']['value'])} observed."
            )
