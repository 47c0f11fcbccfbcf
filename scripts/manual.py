"""Rewrite the parts of the manual that come from the tables and the command line.

Usage: python -m scripts.manual
Each part lies between `<!-- NAME -->` and `<!-- /NAME -->` in a page of docs.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from febris.cli import _parser
from febris.display.prose import in_sentence
from febris.sepsis.formulary.drugs import Formulary
from febris.site import SHIPPED

DOCS = Path(__file__).parents[1] / "docs"


def commands(parser: argparse.ArgumentParser) -> Iterator[str]:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for choice in action._choices_actions:
                command = action.choices[choice.dest]
                name = command.prog.removeprefix("febris ")
                yield from list(commands(command)) or [f"- `{name}`: {choice.help}"]


def units() -> Iterator[str]:
    codes = defaultdict(list)
    for row in SHIPPED.rows("variables"):
        if row["kind"] in ("static", "measurement") and row["unit"]:
            codes[row["unit"]].append(f"`{row['code']}`")
    for unit, own in codes.items():
        yield f"- {unit}: {', '.join(own)}"


def drugs() -> Iterator[str]:
    formulary, dosed = Formulary.of(), {row["drug"] for row in SHIPPED.rows("doses")}
    groups = {"access": [], "watch": [], "reserve": [], "": []}
    for row in SHIPPED.rows("formulary"):
        if row["offered"] == "true":
            label = in_sentence(formulary.label(row["drug"]))
            groups[row["aware"]].append(label + "†" * (row["drug"] in dosed))
    for group, labels in groups.items():
        yield f"- **{group.capitalize() or 'Antifungals'}:** {', '.join(sorted(labels))}"


PARTS: dict[str, Callable[[], Iterator[str]]] = {
    "commands": lambda: commands(_parser()),
    "units": units,
    "drugs": drugs,
}


def rewritten(page: str) -> str:
    def part(marked: re.Match[str]) -> str:
        name = marked[1]
        return "\n".join([f"<!-- {name} -->", *PARTS[name](), f"<!-- /{name} -->"])

    return re.sub(r"<!-- (\w+) -->.*?<!-- /\1 -->", part, page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(rewritten(path.read_text("utf-8")), "utf-8")
