"""From events to a cohort: SOFA, Sepsis-3, KDIGO, antibiotic courses and hourly timelines.

Each concept is a function of one patient's record, so that training and advice share it.
"""

from typing import TYPE_CHECKING

import lazy_loader

from febris.sepsis.patient.courses import antibiotic_courses
from febris.sepsis.patient.history import current_stay
from febris.sepsis.patient.kidney import kidney_injury
from febris.sepsis.patient.sofa import sofa_hours
from febris.sepsis.patient.statics import statics

if TYPE_CHECKING:
    from febris.sepsis.cohort.eligibility import stay_timelines
    from febris.sepsis.cohort.folder import Cohort, SepsisStay
    from febris.sepsis.cohort.hourly_grid import timeline_at, timeline_of
    from febris.sepsis.cohort.preparation import prepare

__all__ = [
    "Cohort",
    "SepsisStay",
    "antibiotic_courses",
    "current_stay",
    "kidney_injury",
    "prepare",
    "sofa_hours",
    "statics",
    "stay_timelines",
    "timeline_at",
    "timeline_of",
]

# Advice without a model needs none of these.
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "eligibility": ["stay_timelines"],
        "folder": ["Cohort", "SepsisStay"],
        "hourly_grid": ["timeline_at", "timeline_of"],
        "preparation": ["prepare"],
    },
)
