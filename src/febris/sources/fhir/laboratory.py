"""Cultures and susceptibilities, from the trees of a laboratory's results."""

import re
from collections import defaultdict
from collections.abc import Iterator

from febris.display.prose import quoted
from febris.events.vocabulary.variables import variables
from febris.sources.fhir.documents import LOCAL
from febris.sources.fhir.links import NOT_USED, Links, Row, doubt_row
from febris.sources.fhir.resources import Observation, Reference, Specimen
from febris.sources.fhir.result_trees import Forest, ResultNode
from febris.sources.fhir.statements import Detail, is_test, names_culture, statement_of
from febris.text.results import Result, affirms_organism, names_gene, names_organism

_SEROLOGY = re.compile(r"(?i)blood \(|serology|immunology|stem cell")
_SITE_IN_NAME = re.compile(r" in (?:Positive )?(.+?)(?: by | culture$|$)")
_ANY_SPECIMEN = ("", "specimen", "isolate", "xxx", "unspecified specimen")
_FINDINGS = (Result.FINDING, Result.POSITIVE, Result.DENIAL, Detail.SUSCEPTIBILITY)
_NO_GROWTH = (Result.NEGATIVE, Result.DENIAL, Result.PENDING, Result.NOT_DONE, Detail.OTHER_TARGET)
_UNFINISHED = ("registered", "preliminary", "partial")
_FINISHED = ("final", "amended", "corrected")


class Isolates:
    """The organisms of one test, and which of them each result and comment is about."""

    def __init__(self, test: ResultNode, links: Links) -> None:
        self._test, self._links = test, links
        self.names: dict[ResultNode, str] = {}  # each with all that is said of it
        self.loose_remarks: list[str] = []
        notes = [(node, note) for node in test.tree() for note in _notes(node)]
        remarks = [*notes, *((node, node.statement.text) for node in test.saying(Detail.REMARK))]
        for node in test.saying(Result.FINDING):
            if not self._is_taken(node, node.statement.text):
                remarks.append((node, node.statement.text))
        if not self.names:
            self._take_unnamed([text for node, text in notes if node is test])
        for node, remark in remarks if self.names else ():
            if links.meaning("resistance", remark):
                self._attach(node, remark)

    def owner(self, node: ResultNode) -> ResultNode | None:
        """The isolate that a node is about: the one above it, beside it, or listed just before."""
        for holder in node.line():
            if holder in self.names:
                return holder
            beside = [one for one in holder.tree() if one in self.names]
            if len(beside) == 1:
                return beside[0]
            if beside:
                listed = holder.saying(Result.FINDING, Detail.SUSCEPTIBILITY)
                # Only if organisms and results alternate does their order tell.
                is_in_turn = node in listed and listed[1] not in self.names
                earlier = listed[: listed.index(node)] if is_in_turn else []
                return next((one for one in reversed(earlier) if one in self.names), None)
        return None

    def _is_taken(self, node: ResultNode, text: str) -> bool:
        """Take it as an isolate, or as a fuller name of one. False for a mere remark."""
        repeated = [
            isolate
            for isolate, name in self.names.items()
            if name.lower() in text.lower() or text.lower() in name.lower()
            if isolate in node.line() or not node.children
        ]
        rest = text
        for isolate in repeated:
            rest = re.sub(re.escape(self.names[isolate]), "", rest, flags=re.IGNORECASE)
        if len(repeated) == 1 and rest == text:
            return True  # It says less than is known.
        names_another = names_organism(rest, self._links.site)
        if names_another or not (repeated or (self.names and node.is_conclusion)):
            self.names[node] = text
        elif len(repeated) == 1 and not node.is_conclusion:
            self.names[repeated[0]] = text
        else:
            return False
        return True

    def _take_unnamed(self, notes: list[str]) -> None:
        """With no result that names an organism, a note may, or a result may say that one grew."""
        test, site = self._test, self._links.site
        named = [note for note in notes if affirms_organism(note, site)]
        if named and not test.saying(*_NO_GROWTH):
            self.names[test] = "; ".join(named)
        elif growth := test.saying(Result.POSITIVE):
            title = self._links.name(test.observation.code)
            self.names[growth[0]] = f"{title}: {growth[0].statement.text}"

    def _attach(self, node: ResultNode, remark: str) -> None:
        if (owner := self.owner(node)) is None:
            self.loose_remarks.append(remark)
        elif remark not in self.names[owner]:
            self.names[owner] += f"; {remark}"


def _notes(node: ResultNode) -> list[str]:
    """A laboratory's system may send each line of a sentence as a note of its own."""
    lines = "\n".join(note.text.strip() for note in node.observation.note)
    return re.sub(
        r"(?:(?<=,)|(?<= and)|(?<= or)|(?<= for))\n|(?<!\.)\n(?=[a-z]+ )", " ", lines
    ).splitlines()


def laboratory_rows(forest: Forest, links: Links) -> Iterator[Row]:
    by_subject: dict[str, list[Row]] = defaultdict(list)
    for root in forest.trees():
        _interpret(root, links)
        if rows := [row for test in _tests(root, links) for row in _rows(test, links)]:
            by_subject[root.observation.patient_id] += rows
        elif doubt := _possible_level(root.observation, links):
            by_subject[root.observation.patient_id].append(doubt)
        else:
            links.passed_over[NOT_USED] += len(root.tree())
    for subject, rows in by_subject.items():
        yield from (row | {"subject_id": subject} for row in _reconciled(rows))


def _possible_level(observation: Observation, links: Links) -> Row | None:
    """A drug's bare name with a number, and no culture near it, may be its level or an MIC."""
    name, number = links.name(observation.code), observation.value_quantity.value
    level = variables(links.site).get(f"{name.lower()}_level")
    if level is None or number is None:
        return None
    sentence = f"{level.code} may be what {quoted(name)} measures ({number:g})."
    return doubt_row(sentence, observation.effective, could_reverse=True)


def _interpret(node: ResultNode, links: Links, is_in_culture: bool = False) -> None:
    is_in_culture = is_in_culture or is_test(node.observation, links)
    node.statement = statement_of(node.observation, is_in_culture, links)
    for child in node.children:
        _interpret(child, links, is_in_culture or node.statement.says is Result.FINDING)


def _tests(node: ResultNode, links: Links) -> list[ResultNode]:
    """The top of each test. A report of several specimens, or a mere panel, holds several."""
    specimens = {one.observation.specimen.id for one in node.tree()} - {""}
    is_one = len(specimens) <= 1 and is_test(node.observation, links)
    has_say = node.statement.says is not Result.NOTHING or node.saying(Detail.SUSCEPTIBILITY)
    if is_one or has_say or not node.children:
        return [node]
    return [test for child in node.children for test in _tests(child, links)]


def _rows(test: ResultNode, links: Links) -> Iterator[Row]:
    is_culture = any(names_culture(node.observation, links) for node in test.tree())
    lost = [one for node in test.tree() for one in node.lost if is_test(test.observation, links)]
    if not (is_culture or lost or test.saying(*_FINDINGS)):
        return
    sample = _sample(test, links)
    if _SEROLOGY.match(sample["specimen"] or ""):
        return
    if is_culture:
        yield sample | {"code": "culture", "text_value": "pending"}
    isolates = Isolates(test, links)
    yield from (sample | row for row in _results(test, isolates, sample["time"]))
    for member in lost:
        links.miss(member)
    for sentence in _doubts(test, isolates, links, has_lost=bool(lost)):
        times = {"time": sample["time"], "available_time": _reported(test)}
        yield doubt_row(sentence, None, could_reverse=True) | times


def _doubts(test: ResultNode, isolates: Isolates, links: Links, has_lost: bool) -> Iterator[str]:
    title = quoted(links.name(test.observation.code))
    for remark in isolates.loose_remarks:
        yield f"the comment {quoted(remark)} on {title} is not tied to one organism."
    has_result = isolates.names or test.saying(*_FINDINGS, *_NO_GROWTH)
    if has_lost:
        yield f"{title} has results that the record lacks. Read its report."
    elif not has_result and test.observation.status in _FINISHED:
        yield f"{title} is final, but has no result that can be read. Read its report."


def _sample(test: ResultNode, links: Links) -> Row:
    observations = [node.observation for node in (*test.tree(), *test.line()[1:])]
    references = (one.specimen for one in observations if one.specimen != Reference())
    reference = next(references, Reference())
    specimen = links.seen(Specimen, reference)
    if specimen is None:
        links.miss(reference)
        specimen = Specimen()
    times = [specimen.collection.collected_date_time, specimen.collection.collected_period.start]
    times += [*(one.effective for one in observations), *(one.issued for one in observations)]
    return {
        "time": next(filter(None, times), None),
        "specimen": _specimen_name(test, specimen, reference.display, links) or None,
        "specimen_id": None if reference.id.startswith(LOCAL) else reference.id or None,
    }


def _specimen_name(test: ResultNode, specimen: Specimen, display: str, links: Links) -> str:
    title = links.name(test.observation.code)
    parts = map(links.name, (specimen.type, specimen.collection.body_site))
    tests = (name for node in test.tree() for name in links.names(node.observation.code))
    sites = [match[1] for name in tests if (match := _SITE_IN_NAME.search(name))]
    names = (
        ", ".join(filter(None, parts)),
        *(node.statement.text for node in test.saying(Detail.SPECIMEN)),
        "" if re.search(r"\d{4}", display) else display,  # often only the specimen's number
        *sites,
        links.name(test.observation.body_site),
        "" if _SITE_IN_NAME.search(title) or names_gene(title, links.site) else title,
    )
    name = next((name for name in names if name.lower() not in _ANY_SPECIMEN), "")
    if title.startswith("R/O "):
        return f"{name} (screen for {title.removeprefix('R/O ')})"
    is_known_screen = name == title or links.meaning("culture_purpose", name) == "surveillance"
    is_screen = links.meaning("carriage", title) and "blood" not in name.lower()
    return f"{name} ({title})".strip() if is_screen and not is_known_screen else name


def _results(test: ResultNode, isolates: Isolates, sampled: object) -> Iterator[Row]:
    def result(code: str, node: ResultNode, isolate: ResultNode | None) -> Row:
        # With no time of its own, a study assumes the usual delay.
        reported = _reported(node)
        row: Row = {"code": code, "available_time": None if reported == sampled else reported}
        if isolate is None:
            return row
        name = isolate.observation.id or f"{LOCAL}{test.tree().index(isolate)}"
        return row | {"organism": isolates.names[isolate], "isolate_id": name}

    for isolate in isolates.names:
        yield result("culture", isolate, isolate)
    for node in test.saying(Detail.SUSCEPTIBILITY):
        cells = {"antibiotic": node.statement.text, **(node.statement.result or {})}
        yield result("susceptibility", node, isolates.owner(node)) | cells
    is_open = isolates.names or test.saying(Result.PENDING)
    endings = () if is_open else (Result.NEGATIVE, Result.NOT_DONE)
    for node in test.saying(Result.DENIAL, *endings):
        if node.observation.status not in _UNFINISHED:
            words = "no growth" if node.statement.says is Result.NEGATIVE else node.statement.text
            yield result("culture", node, None) | {"text_value": words}


def _reported(node: ResultNode) -> str | None:
    """Without `issued`, a result was known by the time of its first susceptibility."""
    issued = next(filter(None, (one.observation.issued for one in node.line())), None)
    later = (one.observation.issued or one.observation.effective for one in node.children)
    return issued or min(filter(None, later), default=node.observation.effective)


def _sample_of(row: Row) -> tuple[object, ...]:
    return (row["specimen_id"],) if row.get("specimen_id") else (row["time"], row.get("specimen"))


def _reconciled(rows: list[Row]) -> Iterator[Row]:
    """One patient's tests, taken together: those of one sample may have no links between them."""
    grown = [row for row in rows if row["code"] == "culture" and row.get("organism")]
    positive = set(map(_sample_of, grown))
    for row in {tuple(row.items()): row for row in rows}.values():
        if row["code"] == "susceptibility" and not row.get("organism"):
            yield _adopted(row, grown)
        # One sample has several tests, and it is sterile only if all of them are.
        elif row.get("text_value") != "no growth" or _sample_of(row) not in positive:
            yield row


def _adopted(result: Row, grown: list[Row]) -> Row:
    """A susceptibility with no link belongs to the one organism of its specimen, or of its time."""
    key = "specimen_id" if result["specimen_id"] else "time"
    cultures = [row for row in grown if row[key] == result[key]]
    shared: list[str] = []
    if len(set(map(_sample_of, cultures))) == 1:
        shared += ["time", "specimen", "specimen_id"]
    if len({row["organism"] for row in cultures}) == 1:
        shared += ["organism", "isolate_id"]
    return result | {name: cultures[0][name] for name in shared}
