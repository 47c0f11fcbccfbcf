import pytest
from cohort_patients import row
from hypothesis import given, settings
from hypothesis import strategies as st
from pharmacy import C, T, V, in_unit

from febris.sepsis.situation.allergies import allergy_reasons, unread_allergies

TEXTS = {
    (T,): """penicillin|PCN|pcns|Penicillins (rash)|penecillin|pencillin|Zosyn|Pénicilline
        |pip/tazo|Augmentin - hives|amoxicillin anaphylaxis|gemfibrozil, pcn|no penicillin
        |penicillin, tolerates ceftriaxone|penicillin rash but tolerated Rocephin
        |penicillin (cefepime tolerated)|penicillin ten years ago|penicillin rash, no SJS
        |did not tolerate Zosyn|NKDA except penicillin|tolerates ceftriaxone, allergic to ampicillin
        |NO PENICILLIN - ALLERGY|tolerates azithromycin and had swelling with Zosyn
        |penicillin not tolerated|no known allergies other than amoxicillin|Z88.0|91936005
        |tolerated Zosyn in 2020. Anaphylaxis on re-exposure|amoxicillin nausea and rash
        |amoxicillin (nausea, high criticality)|amoxicillin vomiting and went blue
        |penicillin (hives), erythromycin (nausea)|penicillin, erythromycin - nausea
        |Bactrim (SJS), penicillin (rash)|penicillin anaphylaxis; tolerated Zosyn in 2019
        |penicillin, codeine (nausea)|penicillin and morphine - vomiting|penicillin, SJS to Bactrim
        |penicillin; tolerates ceftriaxone; latex|nausea: doxycycline; hives: penicillin""",
    (C,): """ceftriaxone|Rocephin|cephalosporins|cefepime|Cefotaxime sodium|ceftriaxon
        |Keflex (anaphylaxis)|ceftriaxone, no penicillin allergy|ceftriaxome
        |previously tolerated ceftriaxone but now anaphylaxis|tolerated ceftriaxone, then hives
        |tolerated ceftriaxone before; anaphylaxis this admission|unknown if tolerates ceftriaxone
        |tolerated ceftriaxone, then hives needing Benadryl|tolerates ceftriaxone?
        |tolerated ceftriaxone, then lips went numb
        |ceftriaxone infusion reaction|cefazolin (throat closed)""",
    (V,): """vancomycin|Vanco|vancomicin|glycopeptides|teicoplanin|vancomycin AKI
        |used to tolerate vancomycin, now DRESS|initially tolerated vancomycin then developed DRESS
        |vancomycin red man syndrome with throat swelling|vancomycin flushing and hypotension""",
    (T, C): """beta-lactams|β-lactam|penicillin and ceftriaxone|amoxicillin (DRESS)
        |penicillin: Stevens-Johnson syndrome|cephalexin TEN|meropenem SJS
        |penicillin, Bactrim (SJS)|TEN (cefepime)|nafcillin interstitial nephritis
        |SJS: penicillin; rash: Bactrim""",
    (): """NKDA|No known drug allergies|none|not allergic to penicillin|Keflex|meropenem
        |penicillamine|lincomycin|gabapentin|Ativan|latex|Bactrim (SJS)|azithromycin
        |vancomycin red man syndrome|Vancomycin (Red Man's)|vancomycin infusion reaction
        |amoxicillin nausea|Augmentin - GI upset, diarrhoea|penicillin allergy: nausea and vomiting
        |penicillin (intolerance)|tolerated Zosyn in 2020 without issue|morphine sulfate
        |vancomycin red man syndrome (rash, pruritus)|Tolerated: ceftriaxone
        |vancomycin infusion reaction - tolerates with premedication
        |has had ceftriaxone without problems|tolerates penicillin; shellfish (anaphylaxis)
        |amoxicillin nausea, no rash|penicillin rash as a child, has tolerated Zosyn""",
}


def allergic(text):
    return in_unit(row("allergy", text=text))


def barred(situation, drugs=(V, T, C)):
    return tuple(drug for drug in drugs if drug in allergy_reasons(situation, excluding=True))


def told(situation):
    return " ".join(f"{alert.urgency}: {alert.message}" for alert in unread_allergies(situation))


@pytest.mark.parametrize(
    ("text", "drugs"),
    [(t.strip(), drugs) for drugs, texts in TEXTS.items() for t in texts.split("|")],
)
def test_allergies_in_free_text(text, drugs):
    assert barred(allergic(text)) == drugs


@pytest.mark.parametrize(
    ("text", "excluded", "allowed"),
    [
        ("amoxicillin hives", "cefalexin ampicillin", "cefazolin cefepime meropenem aztreonam"),
        ("ceftazidime", "aztreonam cefiderocol ceftazidime_avibactam", "cefazolin meropenem"),
        ("aztreonam", "ceftazidime", "cefepime meropenem"),
        ("cephalosporins", "cefazolin cefiderocol", "aztreonam ampicillin meropenem"),
        ("beta-lactams (SJS)", "meropenem cefazolin", "aztreonam levofloxacin"),
        ("Levaquin", "ciprofloxacin moxifloxacin", "azithromycin"),
        ("sulfa drugs", "trimethoprim_sulfamethoxazole", "gentamicin"),
        ("gentamicin sulfate", "amikacin", "trimethoprim_sulfamethoxazole"),
        ("imipenem", "meropenem ertapenem", "cefepime"),
        ("erythromycin (nausea)", "", "erythromycin azithromycin"),
    ],
)
def test_cross_reaction_follows_the_side_chain_or_the_class(text, excluded, allowed):
    assert barred(allergic(text), f"{excluded} {allowed}".split()) == tuple(excluded.split())


@pytest.mark.parametrize(
    ("text", "drug", "rule"),
    [
        ("penicillin", C, "allergy_beta_lactams"),
        ("Rocephin", T, "allergy_beta_lactams"),
        ("vancomycin red man syndrome", V, "allergy_intolerance"),
        ("penicillin, tolerates ceftriaxone", C, None),
        ("amoxicillin nausea", T, None),
    ],
)
def test_what_only_calls_for_care(text, drug, rule):
    found = allergy_reasons(allergic(text), excluding=False).get(drug, [])
    assert [reason.rule for reason in found] == ([rule] if rule else [])


@pytest.mark.parametrize("code", ["Z88.0", "ICD9CM:V14.0", "ICD10:Z88.0", "SNOMED:91936005"])
def test_a_diagnosis_code_is_an_allergy_however_old(code):
    assert barred(in_unit(row(code, -20_000))) == (T,)


def test_the_drug_may_stand_in_the_antibiotic_column():
    assert barred(in_unit(row("allergy", antibiotic="ceftriaxone"))) == (C,)
    assert barred(in_unit(row("allergy", text="DRESS", antibiotic="ceftriaxone"))) == (T, C)


def test_what_an_entry_leaves_open_is_named():
    assert "pnclln" in told(allergic("pnclln"))
    assert "pnclln" in told(allergic("vancomycin, pnclln"))
    assert told(in_unit(row("Z88.1", 0))).startswith("warning: An allergy does not name")
    assert told(allergic("TEN")).startswith("warning: An allergy does not name")
    assert told(allergic("some antibiotic")).startswith("warning: An allergy does not name")
    for text in ("not asked", "Unknown", "unable to obtain", "see Cerner"):
        assert (
            told(allergic(text)) == "warning: The record does not say what the allergies are. Ask."
        )
    for text in ("NKDA", "No known drug allergies", "latex, codeine", "penicillin (hives)"):
        assert not told(allergic(text))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["ceftriaxone nausea", "tolerated ceftriaxone", "ceftriaxone tolerated", C]),
    st.sampled_from([", ", "; ", " - ", " ", ". ", " (", " but ", " and "]),
    st.sampled_from(["hives", "anaphylaxis", "now a rash", "then wheeze", "Angioedema", "DRESS"]),
)
def test_a_reaction_after_any_words_excludes(start, joint, reaction):
    assert C in barred(allergic(start + joint + reaction))
