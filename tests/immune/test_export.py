"""A child as a phenopacket, held to the schema's own library and to the HPO."""

import csv
import gzip
import json
import re
from importlib.resources import files

from google.protobuf.json_format import Parse
from phenopackets import Phenopacket

from febris.immune import Network, assess, assess_file
from febris.immune.child.phenopacket import phenopacket

BOY = """subject_id,time,code,numeric_value,text_value
boy,,sex,,male
boy,,birth_date,,2025-06-15
boy,2029-03-01,J18.9,,
boy,2029-07-01,J18.9,,
boy,2029-10-01,J85.2,,
boy,2029-12-01,igg,90,
boy,2029-12-01,neutrophils,4,
other,2029-12-01,J06.9,,
"""


def terms(packet):
    return {feature["type"]["label"] for feature in packet["phenotypicFeatures"]}


def test_the_command_writes_what_the_schema_requires_and_febris_reads_it_back(febris, tmp_path):
    (events := tmp_path / "events.csv").write_text(BOY)
    command = ["immune", "assess", events, "--json", "--phenopacket", out := tmp_path / "boy.json"]
    assert "--subject" in febris(*command)[2]
    assert "would be empty" in febris(*command, "--subject", "other")[2]
    assert not out.exists()
    for _ in range(2):
        status, output, _ = febris(*command, "--subject", "boy")
    assert (status, out.stat().st_mode & 0o77) == (0, 0)
    packet = Parse(out.read_text(), Phenopacket())  # It refuses an unknown field or value.
    [resource], [interpretation] = packet.meta_data.resources, packet.interpretations
    assert len(resource.ListFields()) == 6
    assert all([packet.meta_data.created.seconds, packet.meta_data.phenopacket_schema_version])
    assert (packet.id, packet.subject.id, packet.subject.sex) == ("boy", "boy", 2)
    assert packet.subject.time_at_last_encounter.age.iso8601duration == "P4Y5M"
    genes = [row["gene"] for row in json.loads(output)["genes"]]
    assert interpretation.summary.rpartition(": ")[2].split(", ") == genes
    assert not (interpretation.HasField("diagnosis") or packet.diseases)
    # A lung abscess is no liver abscess, and the normal count is left out.
    expected = {"Recurrent pneumonia", "Abscess", "Decreased circulating IgG concentration"}
    assert terms(json.loads(out.read_text())) == expected
    [again] = assess_file(out)
    assert {"recurrent_pneumonia", "low_igg"} <= set(again.evidence.present)


def test_given_terms_are_kept_unless_the_clinician_rules_them_out():
    child = assess(codes=["HP:0001250", "HP:0002110", "HP:0100523"], absent=["bronchiectasis"])
    assert terms(phenopacket(child)) == {"Seizure", "Liver abscess"}


def test_every_term_that_can_be_written_is_current_in_the_hpo_under_that_name(open_data):
    text = gzip.decompress((open_data / "immune/hpo/hp.obo.gz").read_bytes()).decode()
    names = dict(re.findall(r"^id: (HP:\d+)\nname: (.*)", text, re.MULTILINE))
    findings = Network.load().findings
    table = (files("febris.immune") / "data/phenopacket_terms.csv").read_text("utf-8")
    for row in csv.DictReader(table.splitlines()):
        assert (row["finding"] in findings, names[row["hpo"]]) == (True, row["name"])
    features = phenopacket(assess(present=findings))["phenotypicFeatures"]
    assert len(features) > len(findings) / 3
    wrong = [f["type"] for f in features if names[f["type"]["id"]] != f["type"]["label"]]
    assert wrong == []
