"""The way in for one patient: typed codes, findings and results, a record, or both."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.schema import Kind
from febris.events.vocabulary.variables import variables
from febris.immune.child import typed
from febris.immune.child.assessment import Assessment
from febris.immune.child.file import YEAR, ChildFile, Coded, seconds
from febris.immune.network import Network
from febris.immune.overlap import Fact

if TYPE_CHECKING:
    from febris.events.record import Record
    from febris.sources import Records

_DETAILS = ("codes", "present", "absent", "age", "results")
_shipped = cache(Network.load)


class Example(NamedTuple):
    """One of the paper's two example diseases, as a made-up child: `assess(**example.inputs)`."""

    label: str
    inputs: dict[str, Any]


_XLA = ["recurrent_otitis", "recurrent_sinusitis", "recurrent_pneumonia", "sepsis"]
_CGD = ["pneumonia", "suppurative_lymphadenitis", "organ_abscess"]
EXAMPLES = {
    "xla": Example("X-linked agammaglobulinaemia", {"age": 3, "present": _XLA}),
    "cgd": Example("Chronic granulomatous disease", {"age": 4, "present": _CGD}),
}


def assess(
    record: "Record | None" = None,
    *,
    codes: Iterable[str] = (),
    present: Iterable[str] = (),
    absent: Iterable[str] = (),
    age: float | str | None = None,
    results: Mapping[str, float | str] | None = None,
    at: datetime | None = None,
    network: Network | None = None,
) -> Assessment:
    """Assess one patient. What is typed in is undated, and adds to the record if there is one.

    `present` and `absent` name findings. `age` is years, or text such as "3 months". `results` are
    in febris's units or carry their own, as in `{"neutrophils": 0.4, "igg": "<0.3 g/L"}`.
    `at` defaults to the last time in the record.
    """
    network, at = network or _shipped(), at or (record.last_time if record else None)
    tables, child = network.catalogue, ChildFile(seconds(at) if at else 0.0)
    if record is not None:
        from febris.immune.child.record import read_child

        child = read_child(record, at, tables)
    if age is not None:
        years = typed.in_range(variables(network.site)["age"], typed.years_in(age))
        child.born = child.at - years * YEAR
    child.codes += [Coded(typed.checked_code(text, tables), is_typed=True) for text in codes]
    if results:
        typed.add_results(child, results, tables)
    child.named = [Fact(typed.checked_finding(text, tables), True) for text in present]
    child.named += [Fact(typed.checked_finding(text, tables), False) for text in absent]
    if both := [name for name, state in child.named if Fact(name, not state) in child.named]:
        raise InputError(f"{both[0]} is given as both present and absent. Keep one.")
    return Assessment(record.subject_id if record else None, at, child, network)


def assess_file(
    path: "Records",
    *,
    subject: str | None = None,
    at: str | datetime | None = None,
    options: ReadOptions | None = None,
    **details: Any,
) -> Iterator[Assessment]:
    """Assess each patient of a file or folder of records, or one. `details` go to `assess`."""
    from febris.display.console import sparing_the_others
    from febris.events.checking.times import moment
    from febris.immune.child.record import open_children, refuse_without_diagnoses
    from febris.sources.small_files import small_file_records

    time, options = moment(at, options or ReadOptions())
    few = small_file_records(path, options, subject)
    if len(few) == 1 and few[0].codes_of(Kind.DIAGNOSIS):  # It needs no database.
        yield assess(few[0], at=time, **details)
        return
    with open_children(path, options) as source:
        is_alone = subject is not None or len(source.subjects(2)) == 1
        if all(details.get(name) in (None, [], {}, ()) for name in _DETAILS):
            network = details.get("network") or _shipped()
            refuse_without_diagnoses(source, network.catalogue, is_screen=False)
        elif not is_alone:
            whose = "Say with --subject whom the other details are of."
            raise InputError(f"{source.path} holds several patients. {whose}")
        for record in source.records(subject):
            with nullcontext() if is_alone else sparing_the_others(record.subject_id):
                yield assess(record, at=time, **details)
