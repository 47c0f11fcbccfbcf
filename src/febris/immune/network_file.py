"""A network's numbers on disk: febris's JSON, which `fit` writes, and GeNIe's XDSL.

What each finding means stays in the tables, with a site's changes.
"""

import codecs
import json
from collections.abc import Mapping
from dataclasses import replace
from math import isclose, isfinite
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from febris.errors import InputError
from febris.immune.catalogue import Catalogue
from febris.immune.rows import GROUPS, Finding, weights_of
from febris.io.outputs import FileFormat, Upgrade, opens_with, upgraded
from febris.io.typed import check_fields

_UPGRADES: list[Upgrade] = [
    # Format 1 was the plain product.
    lambda old: (
        old | {"plain": True, "intercept": 0, "slope": 1, "undated_threshold": old["threshold"]}
    ),
    # Formats 1 and 2 knew nothing of the findings that came later, so those weigh nothing.
    lambda old: old | {"mutes_the_rest": True},
]
_FORMAT, _VERSION = "febris-network", len(_UPGRADES) + 1
RISK_NODE, _STATES = "primary_immunodeficiency", ["present", "absent"]
JSON_FILE = FileFormat("a network", (), opens_with(f'"format": "{_FORMAT}"'), is_private=False)
_XDSL_FILE = FileFormat("a network", (), opens_with("<smile", RISK_NODE), is_private=False)
SETTINGS = ("prior", "intercept", "slope", "threshold", "undated_threshold", "plain")
CHANCES = ("prior", "threshold", "undated_threshold")
_NUMBERS = ("with_disease", "without_disease", "categories")
_COLOURS = dict(zip(GROUPS, ["e4f2f3", "fdf3dd", "e8eef9", "fdecec", "ece6f5"], strict=True))
_MOST_BYTES = 5_000_000
_FAULTS = InputError, ValueError, TypeError, AttributeError, LookupError, RecursionError
Weights = Mapping[str, float]
Findings = Mapping[str, Finding]


def read(path: Path, tables: Catalogue) -> dict[str, Any]:
    """The fields of `Network` that a file sets."""
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is over {_MOST_BYTES:,} bytes, so it is not a network.")
    data = path.read_bytes()
    try:
        is_xml = data.lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF16 + b" \t\r\n\0").startswith(b"<")
        content = _from_xdsl(data) if is_xml else json.loads(data)
        if not isinstance(content, dict) or content.get("format") != _FORMAT:
            raise ValueError("it comes from neither 'febris immune fit' nor 'febris immune export'")
        return _fields(upgraded(content, _UPGRADES, "network", path), tables)
    except ElementTree.ParseError as error:
        raise InputError(f"{path} cannot be read as XDSL: {error}.") from error
    except _FAULTS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).removesuffix(".")
        raise InputError(f"{path} cannot be read as a network: {cause}.") from error


def _fields(content: Mapping[str, Any], tables: Catalogue) -> dict[str, Any]:
    rows = content["findings"]
    if unknown := rows.keys() - tables.findings.keys():
        raise ValueError(f"there is no finding {min(unknown)!r}; name the --site file that adds it")
    if (missing := tables.findings.keys() - rows.keys()) and not content.get("mutes_the_rest"):
        raise ValueError(
            f"it lacks the finding {min(missing)}; to mute one, make its two probabilities equal"
        )
    findings = {
        name: _muted(finding) if name in missing else _changed(finding, rows[name], tables)
        for name, finding in tables.findings.items()
    }
    shares = {name: float(content["shares"][name]) for name in tables.categories}
    settings: dict[str, Any] = {name: float(content[name]) for name in SETTINGS if name != "plain"}
    if not all(
        0 < value < 1 for value in [*shares.values(), *(settings[name] for name in CHANCES)]
    ):
        raise ValueError("its prior, thresholds and shares must lie between 0 and 1")
    if not (isfinite(settings["intercept"] + settings["slope"]) and settings["slope"] > 0):
        raise ValueError("its intercept must be a number, and its slope one above 0")
    if (plain := str(content["plain"]).lower()) not in ("true", "false"):
        raise ValueError("plain must be true or false")
    settings["plain"] = plain == "true"
    return settings | {"findings": findings, "shares": shares, "origin": str(content["origin"])}


def _muted(finding: Finding) -> Finding:
    source = "muted, since the network file is older than this finding"
    return replace(finding, with_disease=finding.without_disease, categories={}, source=source)


def _changed(finding: Finding, row: Mapping[str, Any], tables: Catalogue) -> Finding:
    changed = replace(finding, **{name: row[name] for name in _NUMBERS})
    try:
        check_fields(changed, *_NUMBERS)
    except InputError as error:
        raise ValueError(f"{finding.name}: {error}") from error
    if unknown := changed.categories.keys() - tables.categories.keys():
        raise ValueError(f"{finding.name}: there is no category {min(unknown)!r}")
    return changed if changed == finding else replace(changed, source="the network file")


def _from_xdsl(data: bytes) -> dict[str, Any]:
    """An XDSL file in the shape of the JSON one."""
    nodes = {node.get("id", ""): node for node in ElementTree.fromstring(data).iterfind("nodes/*")}
    if (risk := nodes.pop(RISK_NODE, None)) is None:
        raise ValueError(f"it has no node {RISK_NODE}; start from 'febris immune export'")
    settings, (prior,) = _properties(risk), _rates(risk, [])
    # GeNIe lets the states be reordered, which reorders every table below them too.
    columns = _NUMBERS[:2] if _states(risk) == _STATES else _NUMBERS[1::-1]
    return settings | {
        "format": _FORMAT,
        "version": int(settings["version"]),
        "origin": f"an XDSL file, first exported from {settings['origin']}",
        "prior": prior,
        "shares": weights_of(settings["shares"]),
        "findings": {
            name: dict(zip(columns, _rates(node, [RISK_NODE]), strict=True))
            | {"categories": _properties(node).get("categories", "")}
            for name, node in nodes.items()
        },
    }


def _properties(node: Element) -> dict[str, str]:
    return {item.get("id", ""): (item.text or "").strip() for item in node.iterfind("property")}


def _states(node: Element) -> list[str]:
    return [state.get("id", "") for state in node.iterfind("state")]


def _rates(node: Element, parents: list[str]) -> list[float]:
    """The probability of `present` for each state of the parent."""
    name, states = node.get("id"), _states(node)
    if node.tag != "cpt" or node.findtext("parents", "").split() != parents:
        raise ValueError(f"the arcs or the type of {name} were changed; edit only probabilities")
    if sorted(states) != sorted(_STATES):
        raise ValueError(f"{name} must have the states {' and '.join(_STATES)}")
    try:
        values = [float(value) for value in node.findtext("probabilities", "").split()]
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    sums = (sum(values[start : start + 2]) for start in range(0, len(values), 2))
    if len(values) != 2 * 2 ** len(parents) or not all(isclose(s, 1, abs_tol=1e-4) for s in sums):
        raise ValueError(f"the probabilities of {name} must come in pairs that add up to 1")
    return values[states.index("present") :: 2]


def write_json(
    path: Path, settings: dict[str, Any], shares: Weights, findings: Findings, report: object
) -> None:
    columns = ("label", *_NUMBERS)
    rows = {name: {c: getattr(row, c) for c in columns} for name, row in findings.items()}
    content = {"format": _FORMAT, "version": _VERSION} | settings
    content |= {"shares": dict(shares), "findings": rows, "report": report}
    with JSON_FILE.replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", "utf-8")


def write_xdsl(path: Path, settings: dict[str, Any], shares: Weights, findings: Findings) -> None:
    root = Element("smile", version="1.0", id="febris", numsamples="10000")
    nodes = SubElement(root, "nodes")
    layout = SubElement(SubElement(root, "extensions"), "genie", version="1.0", app="febris")
    layout.set("name", "Risk of primary immunodeficiency")
    properties = {"version": _VERSION, **settings, "shares": _in_one_cell(shares)}
    _add_node(nodes, RISK_NODE, [properties.pop("prior")], properties)
    _draw(layout, RISK_NODE, "Primary immunodeficiency", "ffffff", (2, 0), settings["origin"])
    for column, (group, colour) in enumerate(_COLOURS.items()):
        members = [finding for finding in findings.values() if finding.group == group]
        for row, finding in enumerate(members, start=2):
            rates = [finding.with_disease, finding.without_disease]
            _add_node(nodes, finding.name, rates, {"categories": _in_one_cell(finding.categories)})
            _draw(layout, finding.name, finding.label, colour, (column, row), finding.source)
    ElementTree.indent(root)
    with _XDSL_FILE.replacing(path) as draft:
        ElementTree.ElementTree(root).write(draft, encoding="UTF-8", xml_declaration=True)


def _in_one_cell(weights: Weights) -> str:
    return ";".join(f"{name}:{weight!r}" for name, weight in weights.items())


def _add_node(nodes: Element, name: str, rates: list[float], properties: dict[str, Any]) -> None:
    node = SubElement(nodes, "cpt", id=name)
    node.extend([Element("state", id=state) for state in _STATES])
    if name != RISK_NODE:
        SubElement(node, "parents").text = RISK_NODE
    SubElement(node, "probabilities").text = " ".join(f"{p!r} {1 - p:.15g}" for p in rates)
    for key, value in properties.items():
        if value != "":
            SubElement(node, "property", id=key).text = str(value)


def _draw(
    layout: Element, name: str, label: str, colour: str, place: tuple[int, int], comment: str
) -> None:
    node = SubElement(layout, "node", id=name)
    SubElement(node, "name").text = label
    SubElement(node, "interior", color=colour)
    SubElement(node, "outline", color="0b6470")
    SubElement(node, "font", color="000000", name="Arial", size="8")
    left, top = 20 + 260 * place[0], 20 + 55 * place[1]
    SubElement(node, "position").text = f"{left} {top} {left + 220} {top + 45}"
    SubElement(node, "comment").text = comment
