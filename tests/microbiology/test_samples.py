import numpy as np
import pytest
from bedside import ZERO, C, T, V, admitted, culture, record_of, row, when
from laboratory import active, pathogens, samples

from febris.sepsis.cohort.infection_inputs import cover_by_time
from febris.sepsis.microbiology.organisms import read_specimen
from febris.site import SHIPPED


@pytest.mark.parametrize(("first", "then", "left"), [("S", "R", "CFMZ"), ("R", "S", "TCFMZ")])
def test_a_corrected_result_replaces_the_first(first, then, left):
    rows = culture("E. coli", seen=10, TZP=first), culture("E. coli", seen=20, zosyn=then)
    assert active(*rows) == left


def test_an_organism_is_withdrawn_only_by_a_report_that_says_it_corrects():
    first = culture("MRSA", seen=10)
    correction = row(0, "culture", "corrected report", specimen="blood", organism="MSSA", seen=20)
    assert active(first, correction) == "VTCFM"
    assert active(first, culture("MSSA", seen=20)) == "V"
    assert active(first, culture("no growth", seen=20)) == "V"


def test_each_of_two_isolates_must_be_covered():
    first = culture("E. coli", isolate_id="1", TZP="R")
    assert active(first, culture("E. coli", seen=9, isolate_id="2", TZP="S")) == "CFMZ"


def test_two_spellings_of_one_isolate_are_one():
    result = culture("Enterococcus faecium", ampicillin="S")[1]
    assert active(culture("E. faecium"), result) == "VT"
    result = culture("Staphylococcus aureus", oxacillin="S")[1]
    assert active(culture("MRSA"), result) == "V"


def test_a_result_that_names_no_organism_belongs_to_what_grew():
    result = row(0, "susceptibility", "S", specimen="blood", antibiotic="oxacillin")
    assert active(culture("S. aureus"), result) == "VTCFM"


def test_an_organism_typed_as_text_is_read():
    assert active(row(0, "culture", "MRSA", specimen="blood")) == "V"


def test_an_untested_isolate_borrows_from_its_own_kind_of_specimen_or_from_blood():
    tested = culture("S. aureus", oxacillin="S")
    assert active(tested, culture("S. aureus", hour=100)) == "VTCFM"
    assert active(tested, culture("S. aureus", hour=200)) == "V"
    assert active(tested, culture("S. aureus", "joint fluid")) == "VTCFM"
    assert active(culture("S. aureus", "sputum", oxacillin="S"), culture("S. aureus")) == "V"


def test_a_stain_is_taken_for_the_pathogen_in_another_bottle_of_the_same_days():
    tested = culture("S. aureus", oxacillin="S")
    assert active(tested, culture("GPC in clusters", hour=48)) == "VTCFM"
    assert active(tested, culture("GPC in clusters", hour=100)) == "V"
    assert active(culture("S. hominis"), culture("GPC in clusters", hour=1)) == "V"


def test_a_skin_organism_counts_from_its_second_blood_specimen():
    def bottle(**sample):
        return culture("Staph epidermidis", oxacillin="R", vancomycin="S", **sample)

    assert active(bottle(), culture("Staph epidermidis", "sputum")) is None
    assert active(bottle(), culture("S. epidermidis", "catheter tip", hour=2)) == "V"
    assert active(bottle(specimen="prosthetic valve")) == "V"
    assert active(bottle(), bottle(hour=1)) == "V"
    assert active(bottle(specimen_id="a"), bottle(specimen_id="b")) == "V"
    assert active(bottle(), culture("CoNS", hour=2)) == "V"


def test_a_gram_stain_gives_way_to_the_name():
    stain = culture("gram positive cocci in clusters", seen=10)
    assert active(stain) == "V"
    assert samples(stain)[0].is_pending
    assert active(stain, culture("S. hominis", seen=20)) is None


@pytest.mark.parametrize(
    ("organism", "specimen", "is_treated"),
    [
        ("Candida albicans", "blood", True),
        ("budding yeast", "peritoneal fluid", True),
        ("C. glabrata", "a specimen with a new name", True),
        ("Candida albicans", "sputum", False),
        ("yeast", "urine", False),
        ("C. tropicalis", "JP drain fluid", False),
        ("Candida albicans", "catheter tip", False),
        ("Cryptococcus neoformans", "BAL", True),
        ("Pneumocystis jirovecii", "BAL", True),
        ("Penicillium sp.", "sputum", False),
        ("Influenza A", "BAL", False),
        ("viridans streptococci", "sputum", False),
        ("Streptococcus anginosus", "sputum", True),
        ("Enterococcus faecium", "sputum", False),
        ("Enterococcus faecium", "pleural fluid", True),
        ("Lactobacillus sp.", "urine", False),
        ("Aspergillus fumigatus", "lung biopsy", True),
        ("Mycobacterium avium", "sputum", False),
        ("Gram-positive cocci", "sputum", False),
        ("Gram-positive cocci", "urine", True),
    ],
)
def test_what_needs_cover_depends_on_where_it_grew(organism, specimen, is_treated):
    assert bool(pathogens(culture(organism, specimen))) == is_treated


SPECIMENS = {
    ("blood", None): "Blood from PICC tip|Blood - surveillance culture|BLOOD CULTURE (arm)"
    "|blood from dialysis line|Blood, groin line",
    ("sterile", "abdomen"): "Pelvic abscess via rectal drain|bile|ascites|Liver abscess"
    "|peritoneal fluid in blood culture bottles|intra-abdominal collection",
    ("sterile", "skin"): "Axilla abscess|soft tissue biopsy|Tissue, left foot",
    ("sterile", "cns"): "CSF;SPINAL FLUID|brain abscess|EVD",
    ("sterile", "lung"): "pleural fluid|empyema|lung biopsy",
    ("sterile", "bone"): "joint fluid|Bone, tibia",
    ("sterile", "heart"): "aortic valve tissue",
    ("sterile", None): "abscess swab|nasal tissue biopsy|bone marrow",
    ("diagnostic", "urine"): "Urine, Catheter Specimen|nephrostomy drain|urine collection",
    ("diagnostic", "lung"): "bloody sputum|Mini-BAL|nasotracheal aspirate|Urine antigen",
    ("diagnostic", "skin"): "deep wound swab|Surgical wound",
    ("diagnostic", None): "something new|",
    ("superficial", "skin"): "wound swab|CULTURE & STAIN WOUND DRAINAGE",
    ("superficial", "line"): "dialysis catheter tip|CATHETER TIP-IV",
    ("superficial", None): "stool|Blood (CMV AB)|throat",
    ("screen", None): "MRSA SCREEN|nasal swab|rectal swab|sputum surveillance",
}


@pytest.mark.parametrize(("meaning", "names"), SPECIMENS.items())
def test_specimens(meaning, names):
    read = {name: read_specimen(name, SHIPPED) for name in names.split("|")}
    assert {n: (s.role, s.source) for n, s in read.items()} == dict.fromkeys(read, meaning)


def test_an_antigen_in_the_urine_points_to_the_lung():
    assert samples(culture("Legionella pneumophila", "urine"))[0].specimen.source == "lung"


@pytest.mark.parametrize(
    ("specimen", "organism", "text", "ruled_out"),
    [
        ("MRSA screen", None, "negative", {"mrsa"}),
        ("nasal screen", None, "no growth", {"mrsa"}),
        ("nasal swab", "MRSA", "negative", {"mrsa"}),
        ("nares", "No methicillin-resistant Staphylococcus aureus isolated", None, {"mrsa"}),
        ("rectal swab", "No VRE or ESBL isolated", None, {"vre", "esbl"}),
        ("rectal swab", "KPC", "not detected", {"carbapenemase", "carbapenem_resistant"}),
        ("rectal swab", "ESBL E. coli", "negative; see comment", {"esbl"}),
        ("rectal swab", "ESBL-producing E. coli not detected", None, {"esbl"}),
        ("rectal swab", "No ESBL-producing E. coli isolated", None, {"esbl"}),
        ("rectal swab", "Vancomycin-resistant enterococci (VRE) not detected", None, {"vre"}),
        ("blood", None, "no growth", set()),
    ],
)
def test_a_negative_sample_rules_out_what_it_sought(specimen, organism, text, ruled_out):
    [sample] = samples(row(0, "culture", text, specimen=specimen, organism=organism))
    assert (sample.is_negative, sample.isolates, sample.ruled_out) == (True, [], ruled_out)


@pytest.mark.parametrize("text", ["pending", "No growth to date", "CANCELLED", "positive"])
def test_a_screen_with_no_final_negative_rules_out_nothing(text):
    [sample] = samples(row(0, "culture", text, specimen="MRSA screen"))
    assert not sample.is_negative
    assert not sample.ruled_out
    assert bool(sample.isolates) == (text == "positive")


def test_what_a_forecast_is_told_follows_the_reports_and_takes_no_precautions():
    record = record_of(
        admitted(),
        culture("Enterococcus faecalis", "urine", hour=-160),
        culture("pending"),
        culture("Candida albicans", hour=1),
        culture("S. aureus", seen=20),
        culture("S. aureus", seen=40, oxacillin="R"),
        culture("E. coli", "urine", hour=45, seen=60, ceftriaxone="I"),
    )
    times = np.array([when(hour) for hour in (0, 9, 20, 39.9, 40, 60)], "datetime64[us]")
    assert cover_by_time(record, times, (V, T, C), SHIPPED, ZERO)[0].tolist() == [
        [1, 1, -1],
        [0, 0, 0],
        [1, 1, 1],
        [1, 1, 1],
        [1, -1, -1],
        [0.5, 0.5, -1],
    ]


@pytest.mark.parametrize(("days", "earlier"), [(365, [1, -1]), (30, [0, 0])])
def test_a_forecast_is_told_of_earlier_cultures_for_as_long_as_the_policy_says(days, earlier):
    site = SHIPPED.changed({"policy": [{"name": "history_days", "value": days}]})
    record, times = record_of(culture("MRSA", hour=-100 * 24)), np.array([ZERO], "datetime64[us]")
    assert cover_by_time(record, times, (V, C), site, ZERO)[1].tolist() == [earlier]


@pytest.mark.parametrize(
    ("specimen", "grown"),
    [("Blood - Pseudomonas aeruginosa", 1), ("Nose: MRSA", 0), ("Sputum - Legionella PCR", 0)],
)
def test_an_organism_in_the_specimens_cell_grew_unless_it_was_only_sought(specimen, grown):
    [sample] = samples(culture(None, specimen))
    assert (len(sample.isolates), sample.is_pending) == (grown, not grown)


def test_streptococcus_bovis_is_not_of_the_anginosus_group():
    [isolate] = pathogens(culture("S. bovis"))
    assert isolate.organism.lineage[:2] == ("bovis_streptococcus", "viridans_streptococcus")
