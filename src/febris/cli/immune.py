"""`febris immune`: the arguments of each command."""

import argparse
import json
import os
from argparse import ArgumentParser, Namespace
from itertools import islice
from pathlib import Path
from typing import Any

from febris import immune
from febris.cli.options import Commands, add_site, site_of
from febris.cli.reading import add_reading, reading_of
from febris.errors import InputError

_BLOOD_COUNT = ("neutrophils", "lymphocytes", "eosinophils", "platelets", "hemoglobin")
_INPUT = "an events table, phenopackets, or a folder such as MIMIC-IV's"
# The options that several commands take.
_SHARED: dict[str, dict[str, Any]] = {
    "at": {"metavar": "TIME", "help": "default: each patient's last record"},
    "spark": {"metavar": "MASTER", "help": "run on Spark, as at spark://host:7077"},
    "window": {
        "choices": ("before-diagnosis", "last"),
        "default": "before-diagnosis",
        "help": "which 24 months of a case's codes count (default: before-diagnosis)",
    },
}


def register(commands: Commands) -> None:
    for name, summary, add_arguments in [
        ("assess", "one patient's risk, and what to test", _add_assess),
        ("screen", "every patient's risk, to a file", _add_screen),
        ("fit", "learn the probabilities from a site's own records", _add_fit),
        ("validate", "measure a network on patients whose truth is known", _add_validate),
        ("export", "write the network for GeNIe, as XDSL", _add_export),
        ("findings", "list or search the network's findings", _add_findings),
    ]:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(rule=None)
        add_arguments(parser)
        group = parser.add_argument_group("the network")
        group.add_argument("--network", type=Path, metavar="N", help="a file from fit or export")
        prior = ["--prior", "--prevalence"] if name == "fit" else ["--prior"]
        group.add_argument(*prior, type=_share, metavar="P", help="default: 0.01")
        help_text = "default: 0.02 for a dated record, 0.055 for typed or undated findings"
        group.add_argument("--threshold", type=_share, metavar="P", help=help_text)
        help_text = "the paper's plain product: no discounts and no calibration"
        group.add_argument("--plain", action="store_true", help=help_text)
        if name in ("assess", "screen"):
            help_text = "how categories are ranked; summed is the paper's (default: posterior)"
            group.add_argument("--rule", choices=("posterior", "summed"), help=help_text)


def _share(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write {text!r} as 0.05 or 5%") from None


def _network(options: Namespace) -> "immune.Network":
    settings = {name: getattr(options, name) for name in ("prior", "threshold", "rule", "plain")}
    return immune.Network.load(options.network, site=site_of(options), **settings)


def _add_files(parser: ArgumentParser, out: str, help_text: str | None, *shared: str) -> None:
    """What every command that reads a population takes."""
    parser.add_argument("input", type=Path, metavar="INPUT", help=_INPUT)
    parser.add_argument("--out", type=Path, required=True, metavar=out, help=help_text)
    for name in shared:
        parser.add_argument(f"--{name}", **_SHARED[name])
    add_reading(parser)


def _keywords(options: Namespace, *names: str) -> dict[str, Any]:
    """The functions take the commands' options under the same names."""
    common = {"network": _network(options), "options": reading_of(options)}
    return common | {name: getattr(options, name) for name in names}


def _add_assess(parser: ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", type=Path, metavar="INPUT", help=_INPUT)
    for flag, metavar, what in [
        ("--code", "CODE", "ICD-10, ICD-9-CM, SNOMED CT or HPO"),
        ("--finding", "NAME", "a finding that is present"),
        ("--absent", "NAME", "a finding that was looked for and is absent"),
        ("--result", "TEST=VALUE", "such as igg=310 (mg/dL), iga='<7' or cd3='400 /uL'"),
    ]:
        help_text = f"{what}; repeatable"
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=help_text)
    parser.add_argument("--age", metavar="YEARS", help="or with a unit, as in 3m or '6 weeks'")
    for test in _BLOOD_COUNT:
        unit = "g/dL" if test == "hemoglobin" else "10^9/L"
        parser.add_argument(f"--{test}", metavar="N", help=unit)
    parser.add_argument("--subject", metavar="ID", help="one patient of INPUT")
    parser.add_argument("--at", **_SHARED["at"])
    parser.add_argument("--json", action="store_true", help="one JSON object a patient")
    help_text = "also write the child's HPO terms and genes, for Exomiser or LIRICAL"
    parser.add_argument("--phenopacket", type=Path, metavar="FILE", help=help_text)
    add_reading(parser)
    parser.set_defaults(run=_assess)


def _assess(options: Namespace) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The matrices are too small for threads.
    results = {name: value for name, _, value in (text.partition("=") for text in options.result)}
    results |= {test: value for test in _BLOOD_COUNT if (value := getattr(options, test))}
    codes = [code for text in options.code for code in text.split(",") if code.strip()]
    typed = {"codes": codes, "present": options.finding, "absent": options.absent}
    typed |= {"age": options.age, "results": results}
    if options.input:
        answers = immune.assess_file(options.input, **typed, **_keywords(options, "subject", "at"))
    elif options.subject:
        raise InputError("--subject picks a patient from INPUT. Name the file too.")
    else:
        answers = iter([immune.assess(**typed, network=_network(options))])
    if options.phenopacket:
        first, *others = islice(answers, 2)
        if others:
            raise InputError("A phenopacket holds one patient. Say which with --subject.")
        immune.write_phenopacket(first, options.phenopacket, options.input)
        answers = iter([first])
    for answer in answers:
        if options.json:
            print(json.dumps(answer.to_json()))
        else:
            from febris.cli.immune_text import show_assessment

            show_assessment(answer.to_json(with_genes=answer.flagged))


def _add_screen(parser: ArgumentParser) -> None:
    _add_files(parser, "FILE", ".csv or .parquet", "at", "spark")
    help_text = "an earlier output, to show who is new, has risen or was dropped"
    parser.add_argument("--previous", type=Path, metavar="FILE", help=help_text)
    help_text = "subject_id, status (dismissed, referred, diagnosed) and date of settled children"
    parser.add_argument("--reviews", type=Path, metavar="FILE", help=help_text)
    parser.set_defaults(run=_screen)


def _screen(options: Namespace) -> None:
    from febris.cli.immune_text import show_screening

    given = _keywords(options, "at", "spark", "previous", "reviews")
    show_screening(
        immune.screen(options.input, options.out, **given), given["network"], options.out
    )


def _add_fit(parser: ArgumentParser) -> None:
    _add_files(parser, "NETWORK", "a JSON file", "window", "spark")
    help_text = "a review file, or a table of subject_id and case; a label overrules the codes"
    parser.add_argument("--labels", type=Path, metavar="FILE", help=help_text)
    aims = parser.add_mutually_exclusive_group()
    help_text = "choose the threshold that flags at most this share of children"
    aims.add_argument("--workload", type=_share, metavar="P", help=help_text)
    help_text = "choose the threshold that flags at least this share of cases"
    aims.add_argument("--sensitivity", type=_share, metavar="P", help=help_text)
    help_text = "plain rates, with 0.0001%% for a zero count, as in the paper"
    parser.add_argument("--no-shrink", dest="shrink", action="store_false", help=help_text)
    parser.set_defaults(run=_fit)


def _fit(options: Namespace) -> None:
    from febris.cli.immune_text import show_fit

    given = _keywords(options, "window", "spark", "labels", "workload", "sensitivity", "shrink")
    show_fit(*immune.fit(options.input, options.out, **given), options.out)


def _add_validate(parser: ArgumentParser) -> None:
    _add_files(parser, "DIR", None, "window")
    help_text = "a table of subject_id, case, category and cluster (default: the cohort of fit)"
    parser.add_argument("--labels", type=Path, metavar="FILE", help=help_text)
    help_text = "for predictive values (default: the prior)"
    parser.add_argument("--prevalence", type=_share, metavar="P", help=help_text)
    help_text = "also give the programme's figures by sex, age, or any column; repeatable"
    parser.add_argument("--by", action="append", default=[], metavar="COLUMN", help=help_text)
    help_text = "a table of subject_id and columns for --by that the records lack"
    parser.add_argument("--groups", type=Path, metavar="FILE", help=help_text)
    help_text = "replay the screen for this many months, to count new names (default: 12)"
    parser.add_argument("--months", type=int, default=12, metavar="N", help=help_text)
    parser.set_defaults(run=_validate)


def _validate(options: Namespace) -> None:
    from febris.cli.immune_text import show_validation

    given = _keywords(options, "window", "labels", "prevalence", "by", "groups", "months")
    show_validation(immune.validate(options.input, options.out, **given), options.out)


def _add_export(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="an .xdsl file")
    add_site(parser)
    parser.set_defaults(run=_export)


def _export(options: Namespace) -> None:
    immune.export(network := _network(options), options.out)
    print(f"Wrote {len(network.findings)} findings to {options.out}. It holds {network.origin}.")


def _add_findings(parser: ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="WORD", help="words of a name, or a code")
    parser.add_argument("--json", action="store_true", help="one JSON object a finding")
    add_site(parser)
    parser.set_defaults(run=_findings)


def _findings(options: Namespace) -> None:
    from febris.cli.immune_text import show_findings
    from febris.immune.network import finding_json

    network = _network(options)
    findings = network.search(" ".join(options.words))
    if options.json:
        for finding in findings:
            print(json.dumps(finding_json(finding)))
    else:
        show_findings(findings, network)
