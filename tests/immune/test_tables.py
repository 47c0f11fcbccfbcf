import csv
import gzip
import re
import runpy
import zipfile
from bisect import bisect_left
from collections import Counter
from pathlib import Path

import pytest
import simple_icd_10_cm as icd10

from febris import InputError, immune
from febris.events.vocabulary.variables import variables
from febris.immune import Network, assess
from febris.immune.codes import hpo_terms, lineage, terms_by_snomed, typed_code
from febris.site import SHIPPED

TABLES = Network.load().catalogue
ROWS = [*TABLES.findings.values(), *TABLES.marks.values()]
# Sources that are no article.
WORKS = ["MSD Manual", "NHANES", "Medscape, ", "ESID Registry", "Jeffrey Modell Foundation"]
WORKS += ["checked in the HPO", "checked in Synthea", "checked in a published code list"]


def codes_of(system):
    codes = (code for row in ROWS for code in row.included + row.excluded)
    return {code.removeprefix(system) for code in codes if code.startswith(system)}


def test_the_core_is_the_papers_36_findings_in_its_groups():
    groups = Counter(finding.group for finding in TABLES.findings.values() if finding.core)
    assert groups == {"history": 10, "laboratory": 5, "infection": 5, "informative": 16}


def test_every_finding_is_evidence_for_the_disease():
    assert [f.name for f in TABLES.findings.values() if f.likelihood_ratio() <= 1] == []


def can_be_checked(source):
    """It owns up to being ours, or names something that a reader can look up."""
    is_ours = re.match(r"(\w+: )?(estimate|model-(labelled|compiled))($|[;,:] | [a-z])", source)
    article = r"doi:10\.\d{4,}/\S|PMC\d{6}|PMID \d{6}|[A-Z]\w+ (19|20)\d\d, [A-Z][\w ]+ \d+:\d"
    return bool(is_ours or re.search(article, source) or any(w in source for w in WORKS))


@pytest.mark.parametrize("source", ["", "1", "see table 2", "Smith 2019", "doi:10.1", "estimated"])
def test_a_source_that_nobody_could_look_up_is_found(source):
    assert not can_be_checked(source)


def test_every_row_of_every_table_says_where_it_is_from():
    sources = [
        (path.name, row["source"])
        for path in (Path(immune.__file__).parent / "data").glob("*.csv")
        for row in csv.DictReader(path.read_text("utf-8").splitlines())
        if "source" in row
    ]
    assert len(sources) > 500
    assert [(name, source) for name, source in sources if not can_be_checked(source)] == []


def test_a_rate_that_is_no_estimate_is_the_figure_in_its_source():
    cited = {n: f for n, f in TABLES.findings.items() if not f.source.startswith("estimate")}
    # Two years at the yearly rates that it cites, in the share of PI that it names.
    derived = cited.pop("meningococcal_disease")
    assert all(figure in derived.source for figure in ("0.25 per 100 ", " 5% ", "0.12 per 100,000"))
    rates = (derived.with_disease, derived.without_disease)
    assert rates == pytest.approx((2 * 0.25 / 100 * 0.05, 2 * 0.12 / 100_000))
    for finding in cited.values():
        stated = {float(figure) for figure in re.findall(r"([\d.]+)%", finding.source)}
        rates = {round(100 * rate, 6) for rate in (finding.with_disease, finding.without_disease)}
        assert rates <= stated, finding.name


def faulty_limits(tables):
    """Those that no plausible value could pass, or whose graver bounds are on the wrong side."""
    for limit in (limit for limit in tables.limits if limit.value is not None):
        test, graver = variables()[limit.code], {limit.lone_until, limit.extreme} - {None}
        is_ordered = all(limit.sign * (bound - limit.value) >= 0 for bound in graver)
        if not (is_ordered and test.low < limit.value < test.high):
            yield limit.finding


def test_every_limit_lies_among_the_values_of_its_test():
    assert list(faulty_limits(TABLES)) == []
    for slip in ({"value": 50_000}, {"extreme": 5}, {"side": "below", "extreme": 60}):
        row = {next(iter(SHIPPED.rows("immune_limits")[0])): "extreme_leukocytosis_0"} | slip
        tables = Network.load(site=SHIPPED.changed({"immune_limits": [row]})).catalogue
        assert list(faulty_limits(tables)) == ["extreme_leukocytosis"]


@pytest.mark.parametrize("rule", TABLES.emergencies, ids=lambda rule: rule.rule)
def test_each_emergency_can_be_raised_by_its_own_row(rule):
    others = [{"rule": one.rule, "remove": True} for one in TABLES.emergencies if one != rule]
    network = Network.load(site=SHIPPED.changed({"immune_emergencies": others}))
    present = [min(sign) for sign in rule.signs]
    present += [name for name, row in TABLES.findings.items() if getattr(row, rule.points or "", 0)]
    raised = [alert.kind for alert in assess(present=present, age=0.5, network=network).alerts]
    assert rule.alert in raised
    assert not assess(age=0.5, network=network).alerts


def test_the_shipped_codes_are_the_same_when_they_are_checked():
    site = SHIPPED.changed({"immune_findings": [{"finding": "eczema", "label": "Dermatitis"}]})
    checked = Network.load(site=site).catalogue
    rows = [*checked.findings.values(), *checked.marks.values()]
    assert [(r.included, r.excluded) for r in rows] == [(r.included, r.excluded) for r in ROWS]


def test_no_code_is_listed_for_two_findings():
    codes = Counter(code for row in TABLES.findings.values() for code in row.included)
    assert max(codes.values()) == 1


def test_icd10_codes_exist_and_match_exactly_their_descendants():
    real = sorted(filter(icd10.is_category_or_subcategory, icd10.get_all_codes(False)))
    for code in codes_of("ICD10CM:"):
        descendants = set(map(icd10.remove_dot, icd10.get_descendants(code)))
        assert descendants | {code} == set(
            real[bisect_left(real, code) : bisect_left(real, code + "~")]
        )


def test_icd9_codes_exist(open_data):
    with gzip.open(open_data / "icu/mimic-iv-demo/hosp/d_icd_diagnoses.csv.gz", "rt") as file:
        leaves = [row["icd_code"] for row in csv.DictReader(file) if row["icd_version"] == "9"]
    assert codes_of("ICD9CM:") <= {leaf[:end] for leaf in leaves for end in (3, 4, 5)}


def test_hpo_terms_are_current_and_the_derived_table_is_up_to_date(open_data):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "hpo_terms.py"))
    derived = script["derive"](open_data / "immune/hpo/hp.obo.gz")
    assert derived == [tuple(row.values()) for row in SHIPPED.rows("immune_hpo")]
    assert all(hpo_terms()[f"HP:{term}"]["name"] for term in codes_of("HP:"))


def test_a_term_and_its_parent_are_never_counted_side_by_side():
    # Each of these names two things, such as failure to thrive and recurrent infections.
    compound = {"HP:0008866", "HP:0033166", "HP:0033214", "HP:0034543", "HP:0200117"}
    pairs = {
        (TABLES.meaning(term)[0], TABLES.meaning(parent)[0])
        for term in hpo_terms()
        if term.startswith("HP:") and term not in compound
        for parent in lineage(term)
    }
    assert len(pairs) > 100
    assert not {(a, b) for a, b in pairs if a and b and b not in TABLES.overlaps[a]}


@pytest.mark.parametrize(
    ("kind", "codes"),
    [
        ("already_diagnosed", "D80.0 D83.9 D81.82 D81.0 D82.1 G11.3 Q93.81 D89.82 E70.330 D70.0"),
        ("already_diagnosed", "D71 D71.8 D72.0 D84.0 D84.1 M04.1 279.04 288.1 HP:0004430"),
        ("possible_diagnosis", "D84.89 D84.9 D80.1 D80.7 E31.0 HP:0002721"),
        ("secondary_cause", "D84.81 D84.821 D84.822 D70.1 D70.2 D70.3 D89.810 D89.831"),
        ("secondary_cause", "Z51.11 Z94.0 B20 Z21 042 V58.11 V42.0"),
    ],
)
def test_codes_that_name_an_immune_defect_raise_an_alert_and_leave_the_risk_alone(kind, codes):
    for code in codes.split():
        answer = assess(codes=[code], age=5)
        assert [alert.kind for alert in answer.alerts] == [kind], code
        assert answer.risk == pytest.approx(0.01)


def test_biotin_defects_are_not_immunodeficiency():
    assert not assess(codes=["D81.810", "D81.819"], age=5).alerts


def test_a_site_can_add_a_finding_but_not_make_a_diagnosis_count():
    row = {"finding": "odd", "with_disease": 0.5, "without_disease": 0.1, "icd10cm": "H10;D83.9"}
    network = Network.load(site=SHIPPED.changed({"immune_findings": [row]}))
    assert assess(codes=["H10.9"], network=network).risk == pytest.approx(5 / 104)
    assert assess(codes=["D83.9"], network=network).risk == pytest.approx(0.01)


@pytest.mark.parametrize(
    "change", [{"with_disease": 4}, {"categories": "XYZ:2"}, {"icd10cm": "J"}, {"covers": "x"}]
)
def test_a_sites_bad_row_is_refused(change):
    with pytest.raises(InputError):
        Network.load(site=SHIPPED.changed({"immune_findings": [{"finding": "eczema"} | change]}))


@pytest.mark.parametrize(
    ("table", "change"),
    [
        ("immune_findings", {"settled_by": "cd3;nonesuch"}),
        ("immune_findings", {"signs": "eczema|nonesuch"}),
        ("immune_marks", {"explains": "infection;nonesuch"}),
        ("immune_marks", {"confirmed_by": "nonesuch"}),
        ("immune_marks", {"category": "nonesuch"}),
        ("immune_limits", {"finding": "nonesuch"}),
        ("immune_emergencies", {"alert": "nonesuch"}),
        ("immune_criteria", {"shows": "eczema|low_igg+nonesuch"}),
        ("immune_snomed", {"finding": "nonesuch"}),
    ],
)
def test_a_name_that_no_table_has_is_refused_with_its_row_and_column(table, change):
    (key, name), *_ = SHIPPED.rows(table)[0].items()
    with pytest.raises(InputError, match=f"{name}: {min(change)} is .*'nonesuch' is not"):
        Network.load(site=SHIPPED.changed({table: [{key: name} | change]}))


def test_a_flag_that_is_not_true_or_false_is_never_taken_for_false():
    site = SHIPPED.changed({"immune_findings": [{"finding": "eczema", "lasting": "perhaps"}]})
    with pytest.raises(InputError, match="lasting"):
        Network.load(site=site)


def test_snomed_ids_have_a_valid_check_digit_and_agree_with_a_real_vocabulary(open_data):
    def verhoeff(number):
        total = 0
        for place, digit in enumerate(map(int, reversed(number))):
            for _ in range(place % 8):
                digit = int("1576283094"[digit])
            turned = (total + digit if total < 5 else total - digit) % 5
            total = turned + (5 if (total < 5) != (digit < 5) else 0)
        return total

    rows = SHIPPED.rows("immune_snomed")
    assert verhoeff("233604008")
    assert not [row for row in rows if verhoeff(row["snomed"])]
    with zipfile.ZipFile(open_data / "records/Synthea27Nj_5.4.zip") as archive:
        [name] = [name for name in archive.namelist() if name.upper().endswith("CONCEPT.CSV")]
        concepts = list(csv.reader(archive.read(name).decode().splitlines()))
    names = {cells[6]: cells[1].lower() for cells in concepts if cells[3] == "SNOMED"}
    shared = [row for row in rows if row["snomed"] in names]
    assert len(shared) > 20
    assert all(row["name"].lower()[:5] in names[row["snomed"]] for row in shared)


def test_snomed_reaches_nearly_every_finding_that_icd_10_does():
    concepts = [*TABLES.concepts, *terms_by_snomed()]
    reached = {TABLES.meaning(f"SNOMED:{concept}")[0] for concept in concepts}
    coded = {name for name, finding in TABLES.findings.items() if finding.icd10cm}
    assert coded - reached == {"prolonged_antibiotics", "enterovirus_encephalitis"}


@pytest.mark.parametrize(
    ("concept", "code"),
    [
        ("234425008", "D70.8"),
        ("29260007", "D80.2"),
        ("119249001", "D80.1"),
        ("249393008", "Z90.89"),
    ],
)
def test_a_loose_cross_reference_of_the_hpo_means_what_its_icd_code_does(concept, code):
    assert TABLES.meaning(f"SNOMED:{concept}") == TABLES.meaning(typed_code(code))
