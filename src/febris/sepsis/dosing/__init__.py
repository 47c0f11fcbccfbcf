"""Doses: the usual one for a patient's kidneys and infection, and vancomycin by exposure."""

from febris.sepsis.dosing.regimens import DoseProblem, DoseRegimen, regimen_of
from febris.sepsis.dosing.usual_doses import Dosing, UsualDose

__all__ = ["DoseProblem", "DoseRegimen", "Dosing", "UsualDose", "regimen_of"]
