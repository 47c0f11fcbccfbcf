"""A first regimen must treat the organisms that a syndrome makes likely.

The cases and the spectrum are model-labelled, and use none of febris's tables. They name organisms
and not regimens, so any sound choice passes, and a wrong row of the tables does not.
"""

import pytest
from bedside import admitted, advice_on, culture, labs, row

from febris.site import SHIPPED

CARBAPENEMS = "meropenem imipenem"
ANTIPSEUDOMONAL = f"piperacillin_tazobactam cefepime ceftazidime aztreonam {CARBAPENEMS}"
QUINOLONES = "levofloxacin ciprofloxacin"
ECHINOCANDINS = "micafungin caspofungin anidulafungin"
POLYENES = "amphotericin_b liposomal_amphotericin_b"
ACTIVE = {
    "E. coli": f"ceftriaxone cefotaxime ertapenem {ANTIPSEUDOMONAL}",
    "Pseudomonas": ANTIPSEUDOMONAL,
    "Pseudomonas in the CNS": "cefepime ceftazidime meropenem",
    "AmpC": f"cefepime ertapenem {CARBAPENEMS}",
    "Acinetobacter": f"ampicillin_sulbactam cefiderocol {CARBAPENEMS}",
    "anaerobes": f"metronidazole piperacillin_tazobactam ampicillin_sulbactam {CARBAPENEMS}",
    "MRSA": "vancomycin teicoplanin linezolid daptomycin ceftaroline",
    "MRSA in the lung or CNS": "vancomycin linezolid",
    "VRE": "linezolid daptomycin",
    "toxin": "clindamycin linezolid",
    "Listeria": "ampicillin amoxicillin penicillin trimethoprim_sulfamethoxazole meropenem",
    "Legionella": f"azithromycin moxifloxacin {QUINOLONES}",
    "Rickettsia": "doxycycline",
    "Yersinia": f"gentamicin streptomycin {QUINOLONES}",
    "Bacillus anthracis": f"moxifloxacin {QUINOLONES}",
    "Burkholderia": f"ceftazidime {CARBAPENEMS}",
    "Leptospira": "penicillin piperacillin_tazobactam ceftriaxone cefotaxime doxycycline",
    "Nocardia or Pneumocystis": "trimethoprim_sulfamethoxazole",
    "Candida": f"fluconazole {ECHINOCANDINS} {POLYENES}",
    "Aspergillus": f"voriconazole isavuconazole posaconazole {POLYENES}",
    "Mucorales": f"isavuconazole posaconazole {POLYENES}",
    "Cryptococcus": POLYENES,
}


def dx(*codes):
    return [row(0, code) for code in codes]


def earlier(organism):
    return culture(organism, "wound", hour=-1500)


SHOCK = [row(-1, "norepinephrine", 0.4)]
NEUTROPENIA = [row(0, "neutrophils", 0.1)]
IN_HOSPITAL = [row(-200, "hospital_admission")]
MENINGITIS, PNEUMONIA, TRANSPLANT = dx("G00.9"), dx("J18.9"), dx("Z94.2")
# By the row of `indications` that should see to it: the patient, and what must be treated.
CASES = {
    "neutropenia_shock": (NEUTROPENIA + dx("N10") + SHOCK, ["Pseudomonas", "MRSA"]),
    "meningitis_neutropenia": (MENINGITIS + NEUTROPENIA, ["Listeria", "Pseudomonas in the CNS"]),
    "meningitis_pregnancy": ([*MENINGITIS, row(None, "pregnancy")], ["Listeria"]),
    "neurosurgery": (
        MENINGITIS + dx("Z98.2"),
        ["MRSA in the lung or CNS", "Pseudomonas in the CNS"],
    ),
    "hospital_meningitis": (MENINGITIS + IN_HOSPITAL, ["Pseudomonas in the CNS"]),
    "toxic_shock": (dx("A48.3"), ["MRSA", "toxin"]),
    "streptococcal_shock": (culture("S. pyogenes") + SHOCK, ["toxin"]),
    "earlier_mrsa_shock": (earlier("MRSA") + dx("N10") + SHOCK, ["MRSA", "E. coli"]),
    "earlier_ampc": (earlier("Enterobacter cloacae"), ["AmpC"]),
    "earlier_acinetobacter": (earlier("Acinetobacter baumannii") + SHOCK, ["Acinetobacter"]),
    "earlier_acinetobacter_lung": (earlier("A. baumannii") + PNEUMONIA, ["Acinetobacter"]),
    "earlier_vre_shock": (earlier("VRE") + SHOCK, ["VRE", "Pseudomonas"]),
    "earlier_vre_neutropenia": (earlier("VRE") + NEUTROPENIA, ["VRE", "Pseudomonas"]),
    "mucorales_in_immunosuppression": (TRANSPLANT + culture("Rhizopus", "sputum"), ["Mucorales"]),
    "bronchiectasis": (PNEUMONIA + dx("J47.9"), ["Pseudomonas", "Legionella"]),
    "influenza": (PNEUMONIA + dx("J10.1"), ["MRSA in the lung or CNS"]),
    "biliary": (dx("K83.09"), ["E. coli", "anaerobes"]),
    "abdomen_yeast": (dx("K63.1") + IN_HOSPITAL + SHOCK, ["Candida", "anaerobes", "Pseudomonas"]),
    "skin_shock": (dx("L03.116") + SHOCK, ["MRSA", "anaerobes", "E. coli"]),
    "diabetic_foot": (dx("E11.621", "L03.116"), ["anaerobes", "E. coli"]),
    "hospital_mrsa": (IN_HOSPITAL, ["MRSA", "Pseudomonas"]),
    "dialysis": (dx("N18.6"), ["MRSA", "E. coli"]),
    "immunosuppressed": (TRANSPLANT, ["Pseudomonas"]),
    "rickettsiosis": (dx("A77.0"), ["Rickettsia"]),
    "q_fever": (dx("A78"), ["Rickettsia"]),
    "plague": (dx("A20.7"), ["Yersinia"]),
    "anthrax": (dx("A22.7"), ["Bacillus anthracis", "toxin"]),
    "melioidosis": (dx("A24.1"), ["Burkholderia"]),
    "leptospirosis": (dx("A27.0"), ["Leptospira"]),
    "legionellosis": (dx("A48.1") + IN_HOSPITAL, ["Legionella"]),
    "listeriosis": (dx("A32.7"), ["Listeria"]),
    "nocardiosis": (dx("A43.0"), ["Nocardia or Pneumocystis"]),
    "pneumocystosis": (dx("B59"), ["Nocardia or Pneumocystis"]),
    "pneumocystis_risk": ([*PNEUMONIA, row(0, "cd4", 0.05)], ["Nocardia or Pneumocystis"]),
    "aspergillosis": (dx("B44.0"), ["Aspergillus"]),
    "mucormycosis": (dx("B46.0"), ["Mucorales"]),
    "cryptococcosis": (dx("B45.1"), ["Cryptococcus"]),
    "invasive_candidiasis": (dx("B37.7"), ["Candida"]),
}


def untreated(name, site=SHIPPED):
    rows, organisms = CASES[name]
    advice = advice_on(admitted(age=45), labs(0), rows, at=0, site=site)
    return [one for one in organisms if {*ACTIVE[one].split()}.isdisjoint(advice.recommended or ())]


@pytest.mark.parametrize("name", CASES)
def test_the_first_regimen_treats_them(name):
    assert untreated(name) == []


@pytest.mark.parametrize("code", ["A32.7", "A27.0"])
@pytest.mark.parametrize("drug", ["flucloxacillin", "temocillin"])
def test_not_every_penicillin_treats_listeria_or_leptospira(code, drug):
    advice = advice_on(admitted(), labs(0), dx(code), row(0, drug), at=6)
    organism = "Listeria" if code == "A32.7" else "Leptospira"
    assert {*ACTIVE[organism].split(), "piperacillin_tazobactam"} & {*advice.recommended}


@pytest.mark.parametrize(
    ("name", "table", "fault"),
    [
        ("meningitis_pregnancy", "indications", {"rule": "meningitis_pregnancy", "remove": True}),
        ("influenza", "indications", {"rule": "influenza", "when": "skin;influenza"}),
        ("earlier_vre_shock", "needs", {"need": "vre", "first": "vancomycin"}),
        ("plague", "conditions", {"rule": "plague", "codes": "ICD10CM:A21"}),
    ],
)
def test_a_fault_in_the_tables_is_found(name, table, fault):
    assert untreated(name, SHIPPED.changed({table: [fault]}))
