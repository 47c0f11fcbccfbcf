from bedside import C, T, V, admitted, culture, record_of, row
from cultured_patients import DAY, infected

from febris.sepsis.antibiogram import episodes_of
from febris.sepsis.antibiogram.episodes import LeftOut


def grown(*parts):
    return [[one.key for one in episode.isolates] for episode in episodes_of(record_of(*parts))]


def test_only_first_isolates_of_bacterial_pathogens_count():
    record = record_of(
        culture("E. coli", "urine", ceftriaxone="S"),
        culture("E. coli", "blood", 30, ceftriaxone="R"),
        culture("E. coli", "urine", 10 * DAY, ceftriaxone="R"),
        culture("MRSA", "nasal swab"),
        culture("Staphylococcus epidermidis", "blood", 1),
        culture("Candida albicans", "blood", 2),
    )
    [episode] = episodes_of(record, left_out=(left_out := LeftOut()))
    assert [one.traits.results for one in episode.isolates] == [{(C, "S")}]
    assert sorted(left_out.isolates.values()) == [1, 1, 1, 2]


def test_a_new_infection_takes_a_new_organism_a_long_gap_or_a_new_admission():
    first, again = culture("E. coli", hour=-10 * DAY), culture("E. coli")
    assert grown(first, again) == [["escherichia"]]
    assert grown(first, again, admitted()) == [["escherichia"]] * 2
    assert grown(first, culture("E. coli", hour=30 * DAY)) == [["escherichia"]] * 2
    assert grown(first, culture("Klebsiella")) == [["escherichia"], ["klebsiella"]]
    assert grown(again, culture("Klebsiella", hour=20)) == [["escherichia", "klebsiella"]]


def test_a_stain_is_not_a_second_pathogen_and_two_strains_count_as_their_worst():
    assert grown(culture("Gram-negative rods"), culture("E. coli", "urine")) == [["escherichia"]]
    strains = [culture("E. coli", isolate_id=n, ceftriaxone=r) for n, r in ("1R", "2S")]
    [episode] = episodes_of(record_of(*strains))
    assert episode.was_covered([C]) is False


def test_one_sample_spelled_two_ways_keeps_all_its_results():
    rows = (
        culture("E. coli", "blood", ceftriaxone="S"),
        culture("E. coli", "Blood.", vancomycin="R"),
    )
    [episode] = episodes_of(record_of(*rows))
    assert [one.traits.results for one in episode.isolates] == [{(C, "S"), (V, "R")}]


def test_the_source_is_the_named_one_or_the_specimens_and_onset_follows_the_admission():
    def setting(*parts):
        [episode] = episodes_of(record_of(*parts))
        return episode.background.source, episode.background.onset, episode.is_source_named

    assert setting(culture("E. coli", "urine")) == ("urine", "unknown", False)
    assert setting(culture("E. coli"), infected("abdomen", 60)) == ("abdomen", "hospital", True)
    assert setting(culture("E. coli"), infected("unknown", 5)) == ("unknown", "community", False)
    long_ago = row(-200 * DAY, "hospital_admission")
    assert setting(culture("E. coli"), long_ago) == ("unknown", "unknown", False)


def test_an_infection_knows_only_what_came_before_it():
    earlier, later = episodes_of(
        record_of(
            culture("MRSA", "sputum", -60 * DAY),
            row(-60 * DAY, V, until=-53 * DAY),
            culture("E. coli", ceftriaxone="R"),
            row(0, T),
        )
    )
    before, after = ({one.name for one in each.background.factors} for each in (earlier, later))
    assert before == {"onset:unknown", "source:lung"}
    assert {"had:mrsa", "took:vancomycin"} < after
    assert not {"had:esbl", f"took:{T}"} & after


def test_what_was_covered_follows_results_then_rules_and_may_be_open():
    [esbl] = episodes_of(record_of(culture("E. coli", ceftriaxone="R", ciprofloxacin="S")))
    drugs = ("ciprofloxacin", "cefotaxime", V, "meropenem")
    assert [esbl.was_covered([drug]) for drug in drugs] == [True, False, False, True]
    [untested] = episodes_of(record_of(culture("Staphylococcus aureus")))
    assert [untested.was_covered([drug]) for drug in (C, V)] == [None, True]
