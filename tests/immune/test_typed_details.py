import pytest

from febris import InputError
from febris.immune import Network, assess
from febris.immune.child.typed import problem_list, years_in

NETWORK = Network.load()


@pytest.mark.parametrize(
    ("text", "years"),
    [
        ("3 months", 0.25),
        ("0,25", 0.25),
        ("2y 6m", 2.5),
        ("18mo", 1.5),
        ("4", 4),
        ("52 wk", 0.9966),
    ],
)
def test_an_age_with_its_unit(text, years):
    assert years_in(text) == pytest.approx(years, abs=1e-4)


@pytest.mark.parametrize("text", ["3/12", "three", "3 moons", "2 3", ""])
def test_an_age_that_cannot_be_read_is_refused(text):
    with pytest.raises(InputError, match="3 months"):
        years_in(text)


@pytest.mark.parametrize(
    "results",
    [{"alc": "300 /µL"}, {"alc": "0,3"}, {"alc": "12%", "wbc": 4}, {"alc": 300}, {"wbc": 1.0}],
)
def test_a_low_count_raises_the_alert_however_it_is_typed(results):
    answer = assess(age="3 months", results=results)
    assert answer.alerts[0].kind == "possible_scid"
    assert answer.to_check == (["lymphocytes"] if results == {"alc": 300} else [])


def test_a_problem_list_of_names_alone_gives_findings_and_causes():
    lines = "Oral thrush\nRecurrent pneumonias\nCystic fibrosis\nLymphadenitis, unspecified"
    read = problem_list(lines, NETWORK.catalogue)
    answer = assess(codes=read.codes, present=read.findings, age=2)
    assert not read.unread
    assert set(answer.evidence.mentions) == {"thrush", "suppurative_lymphadenitis"}
    assert list(answer.evidence.explained) == ["recurrent_pneumonia"]


@pytest.mark.parametrize("word", ["HSV", "swelling", "congenital heart disease"])
def test_a_loose_word_finds_a_finding_but_is_never_taken_for_it(word):
    assert NETWORK.search(word)
    assert problem_list(word, NETWORK.catalogue).unread == {"Not known to the network": [word]}


@pytest.mark.parametrize("count", ["1,100 /uL", "1,100/mm3", "1,100 cells/µL", "1.100 /µL"])
def test_a_count_in_a_microlitre_may_have_a_mark_for_thousands(count):
    [result] = assess(results={"lymphocytes": count}, age=3).evidence.child.results
    assert result.value == pytest.approx(1.1)


def test_a_problem_list_is_read_and_what_is_left_is_named():
    lines = [
        "1. J18.9 Pneumonia, unspecified organism",
        "Bronchiectasis (J47.9) 03/04/2024",
        "486 Pneumonia, organism unspecified",
        '"L04.0","K75.0"',
        "Z83.2 Family history of diseases of the blood",
        "FTT, boils",
        "D81.1 family history",
    ]
    unread = ["B59 - ruled out", "asthma", "J47..9", "200 mg amoxicillin"]
    read = problem_list("\r\n".join([*lines, "", *unread]), NETWORK.catalogue)
    assert read.codes == ["J18.9", "J47.9", "ICD9CM:486", "L04.0", "K75.0", "Z83.2"]
    assert read.findings == ["failure_to_thrive", "skin_abscess", "family_scid"]
    assert [line for lines in read.unread.values() for line in lines] == unread


@pytest.mark.parametrize(
    ("pasted", "codes", "findings"),
    [
        ("Denies pneumonia, sepsis, meningitis", [], []),
        ("Mother denies thrush but reports boils", [], ["skin_abscess"]),
        ("Family History:\r\nLeukemia\r\nHIV (B20)\r\n\r\nThrush", [], ["thrush"]),
        ("Family History\n  Leukemia\tFather\nProblem List\n  Thrush", [], ["thrush"]),
        ("Family history:\n- CVID\nBronchiectasis", [], ["family_history", "bronchiectasis"]),
        ("FHx: leukemia\nThrush", [], ["thrush"]),
        ("Brother died of SCID", [], ["family_scid"]),
        ("No family history of SCID", [], []),
        ("HIV negative (B20)\nB20, HIV negative\nB20\tHIV: neg", [], []),
        ("r/o SCID (D81.1)\n?HIV\npossible HIV", [], []),
        ("Maternal HIV (B20)\nHIV: non-reactive\nHIV PCR negative x2 (B20)", [], []),
        ("HIV-negative infant (B20)\nHIV: negative for RNA\nHIV exposed (B20)", [], []),
        ("ROS: negative for fever, thrush, diarrhea. Positive for eczema", [], ["eczema"]),
        ("Parents deny pneumonia, sepsis\n(-) meningitis (+) thrush", [], ["thrush"]),
        ("Mother: no thrush\nFamily history: no SCID", [], []),
        ("Bronchiectasis without complication\t1/2/24", [], ["bronchiectasis"]),
        ("Bronchiectasis (CMS/HCC)", [], ["bronchiectasis"]),
        ("Bronchiectasis 03/04/2024\n2024-03-04 Thrush", [], ["bronchiectasis", "thrush"]),
        ("Bronchiectasis, dx Mar 2024 (HCC)", [], ["bronchiectasis"]),
        ("J47.9 bronchiectasis, failure to thrive", ["J47.9"], ["failure_to_thrive"]),
        ("J47.9 with oral thrush", ["J47.9"], ["thrush"]),
        ("J47.9, thrush and boils", ["J47.9"], ["thrush", "skin_abscess"]),
        ("Pneumonia (RSV negative) J18.9", ["J18.9"], []),
        ("Otitis media, recurrent", [], ["recurrent_otitis"]),
    ],
)
def test_a_pasted_list_counts_only_what_the_child_has(pasted, codes, findings):
    read = problem_list(pasted, NETWORK.catalogue)
    assert (read.codes, read.findings) == (codes, findings)


@pytest.mark.parametrize(
    ("words", "finding"),
    [
        ("sinus infection", "sinusitis"),
        ("FTT", "failure_to_thrive"),
        ("cmv", "severe_herpesvirus"),
        ("ITP", "immune_thrombocytopenia"),
        ("boils", "skin_abscess"),
        ("candida", "thrush"),
        ("anemia", "anaemia"),
    ],
)
def test_search_knows_everyday_words(words, finding):
    names = [found.name for found in NETWORK.search(words)]
    assert finding in names
    assert len(names) < 6
