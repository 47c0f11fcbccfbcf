"""Which antibiotic regimen to give a patient with sepsis, and why.

facts -> needs -> reasons to change -> candidates -> exclusions -> rank -> forecast -> words
"""

from febris.sepsis.advice.answer import Advice
from febris.sepsis.advice.decision import advise
from febris.sepsis.advice.forecasts import Basis
from febris.sepsis.advice.outcome import Action
from febris.sepsis.advice.stages import Appraisal
from febris.sepsis.situation.warnings import Alert, Reason, Urgency

__all__ = ["Action", "Advice", "Alert", "Appraisal", "Basis", "Reason", "Urgency", "advise"]
