import json

import pytest

from febris import InputError
from febris.immune.genes import Phenotype, candidate_genes
from febris.immune.patient import assess, assess_file


def packet(name, age="P6M"):
    return {
        "id": name,
        "subject": {"id": "x", "timeAtLastEncounter": {"age": {"iso8601duration": age}}},
        "phenotypicFeatures": [
            {"type": {"id": "HP:0002110"}},
            {"type": {"id": "HP:0020102"}, "excluded": True},
        ],
        "diseases": [{"term": {"id": "HP:0004430"}}],
        "metaData": {},
    }


def test_only_observed_features_and_the_age_count(tmp_path):
    path = tmp_path / "child.json"
    path.write_text(json.dumps(packet("007"), indent=2))
    [answer] = assess_file(path, at="2090-01-01")
    assert (answer.subject_id, answer.evidence.age) == ("007", 0.5)
    assert (answer.evidence.present, answer.alerts) == (["bronchiectasis"], [])


def test_lines_lists_cohorts_and_folders_agree(tmp_path):
    packets = [packet("a"), packet("b", "P30Y2M"), {"id": "c", "metaData": {}}]
    (tmp_path / "folder" / "deep").mkdir(parents=True)
    for each in packets:
        (tmp_path / "folder" / "deep" / f"{each['id']}.json").write_text(json.dumps(each))
    (tmp_path / "lines.jsonl").write_text("\r\n\r\n".join(map(json.dumps, packets)), "utf-8-sig")
    (tmp_path / "list.json").write_text(json.dumps(packets))
    (tmp_path / "cohort.json").write_text(json.dumps({"id": "all", "members": packets}))
    first, *others = ([a.to_json() for a in assess_file(path)] for path in tmp_path.iterdir())
    assert [answer["subject_id"] for answer in first] == ["a", "b", "c"]
    assert others == [first] * 3


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (json.dumps(packet("a", "P9Y")), "line 2: another phenopacket has the id 'a'"),
        (json.dumps(packet("b", "nine")), "line 2: the age 'nine'"),
        (json.dumps(packet("")), "line 2: a phenopacket has no id"),
        ('{"id": "b", "phenotypicFeatures": [3]}', "line 2: this is not laid out"),
        ('{"id": ', "line 2"),
    ],
)
def test_a_bad_line_is_named(tmp_path, second, message):
    path = tmp_path / "cases.jsonl"
    path.write_text(f"{json.dumps(packet('a'))}\n{second}")
    with pytest.raises(InputError, match=message):
        list(assess_file(path))


def test_genes_are_ranked_from_every_term_and_never_from_the_diagnosis(open_data, tmp_path):
    lines = (
        (open_data / "immune/published-cases/phenopackets.jsonl").read_text("utf-8").splitlines()
    )
    (tmp_path / "some.jsonl").write_text("\n".join(lines[::60]), "utf-8")
    answers = {answer.subject_id: answer for answer in assess_file(tmp_path / "some.jsonl")}
    for each in map(json.loads, lines[::60]):
        terms = {True: [], False: []}
        for feature in each["phenotypicFeatures"]:
            terms[feature.get("excluded", False)].append(Phenotype([feature["type"]["id"]]))
        is_girl = each["subject"].get("sex") == "FEMALE"
        alone = assess(codes=[one.terms[0] for one in terms[False]])
        ratios = alone.network.category_ratios(alone.counted)
        rows = (alone.network.findings[name] for name in alone.evidence.present)
        pointers = {row.label: row.genes for row in rows}
        expected = candidate_genes(
            terms[False], terms[True], is_girl=is_girl, categories=ratios, pointers=pointers
        )
        assert [one.gene for one in answers[each["id"]].genes] == [one.gene for one in expected]
