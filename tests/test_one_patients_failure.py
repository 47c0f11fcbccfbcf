"""A fault of febris's own in one patient costs that patient alone, and is said."""

from importlib import import_module

import pytest
from event_files import write_lines

from febris import immune, sepsis
from febris.cli import main


@pytest.fixture
def records(tmp_path):
    header = "subject_id,time,code,numeric_value,text_value,specimen,organism,antibiotic"
    rows = (
        ",age,60,,,,",
        "2031-03-14 06:00,icu_admission,,,,,",
        "2031-03-14 06:00,J18.9,,,,,",
        "2031-03-14 07:00,susceptibility,,S,blood,E. coli,meropenem",
        "2031-03-14 08:00,sepsis_onset,,,,,",
        "2031-03-14 08:00,meropenem,,,,,",
        *(f"2031-03-{day} 08:00,sofa,6,,,," for day in (14, 15, 16)),
    )
    return write_lines(tmp_path, *(f"{n},{row}" for n in range(7) for row in rows), header=header)


def fail_for_patient_3(monkeypatch, module, name):
    real = getattr(module, name)

    def failing(record, *more, **named):
        if record.subject_id == "3":
            raise KeyError("what the record holds")
        return real(record, *more, **named)

    monkeypatch.setattr(module, name, failing)


@pytest.mark.parametrize("command", ["prepare", "antibiogram", "usage", "audit", "assess"])
def test_the_others_are_served(records, tmp_path, monkeypatch, capsys, command):
    from febris.immune import patient
    from febris.sepsis.antibiogram import episodes
    from febris.sepsis.cohort import preparation

    if command == "prepare":
        fail_for_patient_3(monkeypatch, preparation, "History")
        served = len(sepsis.prepare(records, tmp_path / "cohort").stays())
    elif command == "antibiogram":
        fail_for_patient_3(monkeypatch, episodes, "episodes_of")
        served = sepsis.learn_antibiogram(records).learned_from.patients
    elif command == "usage":
        fail_for_patient_3(monkeypatch, import_module("febris.sepsis.unit.usage"), "History")
        served = sepsis.usage(records).days_present.total() / 3
    elif command == "audit":
        main(["sepsis", "replay", str(records), "--log", str(log := tmp_path / "advice.db")])
        fail_for_patient_3(monkeypatch, import_module("febris.sepsis.evaluation.audit"), "History")
        served = sepsis.audit(log, records, tmp_path / "audit")["alerts"]["bed_days"] / 3
    else:
        fail_for_patient_3(monkeypatch, patient, "assess")
        served = len(list(immune.assess_file(records)))
    errors = capsys.readouterr().err
    assert served == 6
    assert "Patient '3' is left out" in errors and "what the record holds" not in errors


def test_an_evaluation_goes_on_without_one_patients_advice(tmp_path, monkeypatch, capsys):
    from febris.sepsis.evaluation import advising
    from febris.sepsis.simulation import simulate, write_events

    write_events(simulate(40, world="hospital", hours=96), tmp_path / "patients.parquet")
    cohort = sepsis.prepare(tmp_path / "patients.parquet", tmp_path / "cohort")
    whole = sepsis.evaluate(cohort, None, tmp_path / "whole")
    real, failed = advising.cover_trial, []

    def failing(record, *more):
        if not failed:
            failed.append(record.subject_id)
            raise KeyError("what the record holds")
        return real(record, *more)

    monkeypatch.setattr(advising, "cover_trial", failing)
    less = sepsis.evaluate(cohort, None, tmp_path / "less")
    assert less["cover"]["stays"] == whole["cover"]["stays"] - 1
    assert f"Patient {failed[0]!r} is left out" in capsys.readouterr().err
