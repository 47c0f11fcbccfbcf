"""Options and output that several commands share."""

import argparse
import codecs
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from febris.sepsis.forecast import Settings
    from febris.site import Site

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def _json_escapes(error: Any) -> tuple[str, int]:
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error("json_escapes", _json_escapes)


def print_json(answer: dict[str, Any]) -> None:
    print(json_line(answer), end="")


def json_line(answer: dict[str, Any]) -> str:
    """Ten times as quick as `json`, and like it in ASCII, which any terminal or pipe takes."""
    import msgspec

    text = msgspec.json.encode(answer, enc_hook=float).decode()
    return text.encode("ascii", "json_escapes").decode() + "\n"


def add_site(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--site",
        type=Path,
        metavar="FILE",
        help="a site's drugs, thresholds and rules: TOML, or a workbook from 'sepsis rules'",
    )


def site_of(options: argparse.Namespace) -> "Site":
    from febris.site import Site

    return Site.load(options.site)


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--preset",
        choices=["default", "paper"],
        default="default",
        help="'paper' is OptAB as published",
    )
    parser.add_argument("--seed", type=int, metavar="N", help="for the split and the weights (0)")
    parser.add_argument("--epochs", type=int, metavar="N", help="the most epochs to train for")
    parser.add_argument("--settings", type=Path, metavar="FILE", help="JSON, as 'tune' writes it")


def settings_of(options: argparse.Namespace) -> "Settings":
    from febris.sepsis.forecast import PRESETS

    settings = PRESETS[options.preset]
    if options.settings:
        settings = settings.changed_by_file(options.settings)
    given = {"seed": options.seed, "epochs": options.epochs}
    return settings.changed({name: value for name, value in given.items() if value is not None})
