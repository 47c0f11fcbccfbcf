"""The manual's examples run, its names are the product's, and its links lead somewhere."""

import argparse
import re
import shlex
import shutil
from pathlib import Path

import pytest
from bedside import admitted, advice_on, labs

from febris import immune
from febris.cli import _parser
from febris.site import SHIPPED, Site
from scripts.manual import PARTS, rewritten

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
MANUAL = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md"]
SITE_FILE_PAGES = [DOCS / f"{name}.md" for name in ("site", "sources", "fhir", "immune")]
RELEASED_EXAMPLES = sorted((ROOT / "tests" / "stored").glob("examples-*.md"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    pages = [page for page in [*PAGES, *RELEASED_EXAMPLES] if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory, tiny_model):
    """The files that the examples name, all of simulated patients."""
    from febris.immune.simulation import write_hospital
    from febris.sepsis.simulation import simulate, write_events

    folder = tmp_path_factory.mktemp("reader")
    cohort, model = tiny_model
    shutil.copytree(cohort, folder / "cohort")
    shutil.copytree(model, folder / "model")
    shutil.copy(cohort.parent / "patients.parquet", folder)
    (folder / "mimic-iv-demo").mkdir()
    shutil.copy(cohort.parent / "patients.parquet", folder / "mimic-iv-demo")
    write_events(simulate(2, seed=1, hours=60), folder / "patient.csv")
    write_hospital(folder / "hospital.parquet", 1500, prevalence=0.05)
    return folder


@pages_with("python")
def test_the_python_examples_run(page, readers_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_files, tmp_path / "reader"))
    names = {}
    for example in blocks(page, "python"):
        # Two epochs show that a call works as well as forty do.
        quick = example.replace("Settings(seed=1)", "Settings(seed=1, epochs=2, members=2)")
        exec(compile(quick, page.name, "exec"), names)


@pages_with("sh")
def test_the_commands_are_ones_that_febris_takes(page):
    for example in blocks(page, "sh"):
        for line in example.replace("\\\n", " ").splitlines():
            if line.startswith("febris "):
                words = shlex.split(re.split(r" [|>] ", line)[0], comments=True)
                assert _parser().parse_args(words[1:]).run, line


@pages_with("console")
def test_a_command_prints_what_the_manual_shows(page, open_data, febris, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "110")
    Path("mimic-iv-demo").symlink_to(open_data / "icu" / "mimic-iv-demo")
    for table in blocks(page, "csv")[:1]:
        Path("events.csv").write_text(table, "utf-8")
    for example in blocks(page, "console"):
        command, *shown = example.splitlines()
        status, *printed = febris(*shlex.split(command)[2:])
        assert status == 0
        output = without_layout(" ".join(printed))
        for part in without_layout(" ".join(shown)).split("..."):
            assert part.strip() in output


def without_layout(text):
    return " ".join(text.replace("─", " ").split())


@pytest.mark.parametrize("page", [*SITE_FILE_PAGES, RELEASED_EXAMPLES[-1]])
def test_the_site_files_can_be_advised_with(page, tmp_path):
    for number, example in enumerate(blocks(page, "toml")):
        (path := tmp_path / f"{number}.toml").write_text(example)
        assert (site := Site.load(path)).changes
        assert advice_on(admitted(), labs(24), site=site).recommended


def names_in(page):
    """The words that a page sets as code, outside its examples."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    return set(re.findall(r"[\w/-]+", " ".join(re.findall(r"`([^`]+)`", prose))))


def options_of(parser):
    for action in parser._actions:
        yield from action.option_strings
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from options_of(command)


def test_every_option_that_is_named_exists():
    named = {name for page in MANUAL for name in names_in(page) if name.startswith("--")}
    assert "--at" in named
    assert named - set(options_of(_parser())) == set()


def test_the_generated_lists_are_up_to_date():
    manual = "".join(page.read_text() for page in MANUAL)
    assert [name for name in PARTS if f"<!-- /{name} -->" not in manual] == []
    assert rewritten(manual) == manual, "Run: python -m scripts.manual"


def test_every_kind_of_alert_is_explained():
    rows = [*SHIPPED.rows("alerts"), *SHIPPED.rows("conditions")]
    kinds = {row["kind"] for row in rows if row["urgency"] not in ("note", "none")}
    assert "side_effect" in kinds
    assert kinds - names_in(DOCS / "sepsis.md") == set()
    assert {row["alert"] for row in SHIPPED.rows("immune_alerts")} <= names_in(DOCS / "immune.md")


def test_every_field_of_an_answer_is_explained():
    advice = advice_on(admitted(), labs(24)).to_json()
    assert {*advice, *advice["regimens"][0]} - names_in(DOCS / "sepsis.md") == set()
    assessment = immune.assess(codes=["J47.9"], age=9).to_json()
    assert set(assessment) - names_in(DOCS / "immune.md") == set()


def test_the_layout_is_that_of_the_source():
    source = ROOT / "src" / "febris"
    layout = (DOCS / "development.md").read_text().split("## Layout")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", layout, re.MULTILINE))
    listed = set(re.findall(r"`(.*?)`", first_cells))
    markers = [*source.glob("*/__init__.py"), *source.glob("sepsis/*/__init__.py")]
    packages = {marker.parent.relative_to(source).as_posix() for marker in markers}
    assert packages - listed == {"sepsis"}
    assert [name for name in listed if not (source / name).exists()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
