"""`febris demo`."""

import argparse
from pathlib import Path

from febris.cli.options import Commands

_TRAINING_PATIENTS = 1200
_SCREENED_CHILDREN = 2000
_REPLAYED = 20
_REVIEW_HOUR = 48


def register(commands: Commands) -> None:
    summary = "run both tools on simulated patients, in about a minute"
    parser = commands.add_parser("demo", help=summary, description=summary)
    parser.add_argument(
        "--out", type=Path, default=Path("febris-demo"), metavar="DIR", help="default: febris-demo"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from febris.io.outputs import FolderFormat

    out, folder_format = options.out, FolderFormat("demo", "demo.json")
    with folder_format.replacing(out) as draft:
        _sepsis(draft)
        _immune(draft)
        folder_format.write_manifest(draft, {"simulated": True})
    print(
        "\nEvery patient above is SIMULATED. Next:\n"
        f"  open the advice       {out / 'advice.html'}\n"
        f"  open the antibiogram  {out / 'antibiogram.html'}\n"
        f"  open the evaluation   {out / 'evaluation' / 'report.html'}\n"
        f"  see the screened list {out / 'screened.csv'}\n"
        f"  try the web app       febris serve --model {out / 'model'} "
        f"--antibiogram {out / 'antibiogram.json'}"
    )


def _sepsis(folder: Path) -> None:
    from datetime import timedelta

    from febris.cli.advice_text import print_advice
    from febris.cli.evaluate import print_evaluation
    from febris.sepsis import Settings, advise, evaluate, learn_antibiogram, prepare, train
    from febris.sepsis.advice.page import advice_page
    from febris.sepsis.antibiogram import antibiogram_page
    from febris.sepsis.simulation import simulate, write_events
    from febris.sources import read_records

    print(f"SEPSIS: learning from {_TRAINING_PATIENTS:,} simulated patients", flush=True)
    patients, newcomers = folder / "patients.parquet", folder / "new-patients.csv"
    write_events(simulate(_TRAINING_PATIENTS, hours=120, world="hospital"), patients)
    antibiogram = learn_antibiogram(patients)
    antibiogram.save(folder / "antibiogram.json")
    (folder / "antibiogram.html").write_text(antibiogram_page(antibiogram), encoding="utf-8")
    prepare(patients, folder / "cohort")
    model = train(folder / "cohort", folder / "model", Settings(members=2))
    print_evaluation(evaluate(folder / "cohort", None, folder / "evaluation", replayed=_REPLAYED))

    write_events(simulate(30, seed=1, hours=_REVIEW_HOUR + 1, world="hospital"), newcomers)
    answers = [
        advise(record, model, onset.time + timedelta(hours=_REVIEW_HOUR), antibiogram=antibiogram)
        for record in read_records(newcomers)
        for onset in record.rows("sepsis_onset")
        if onset.time
    ]
    # The new patient with most to show: a known pathogen, and a choice left to make.
    advice = max(
        answers,
        key=lambda each: (
            any(need.rule == "pathogen" for need in each.needs),
            each.forecast is not None,
            each.recommended not in (None, each.running),
            len(each.tied) == 0,
        ),
    )
    print_advice(advice)
    (folder / "advice.html").write_text(advice_page([advice]), encoding="utf-8")


def _immune(folder: Path) -> None:
    from febris.cli.immune_text import show_assessment
    from febris.immune import assess
    from febris.immune.screening import screen
    from febris.immune.simulation import write_hospital

    print("\nIMMUNE: a made-up child of 4 with pneumonia, lymphadenitis and a liver abscess\n")
    show_assessment(assess(codes=["J18.9", "L04.0", "K75.0"], age=4).to_json())
    write_hospital(
        folder / "hospital.parquet", _SCREENED_CHILDREN, prevalence=0.01, comorbidity=0.25
    )
    result = screen(folder / "hospital.parquet", folder / "screened.csv")
    print(f"\nScreened {result.patients:,} simulated children and flagged {result.flagged:,}.")
