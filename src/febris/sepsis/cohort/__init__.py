"""From events to a cohort: SOFA, Sepsis-3, KDIGO, antibiotic courses and hourly timelines.

Each concept is a function of one patient's record, so that training and advice share it.
"""

from typing import TYPE_CHECKING

import lazy_loader

from febris.sepsis.patient.history import antibiotic_courses as antibiotic_courses
from febris.sepsis.patient.history import current_stay as current_stay
from febris.sepsis.patient.history import kidney_injury as kidney_injury
from febris.sepsis.patient.history import sofa_hours as sofa_hours
from febris.sepsis.patient.values import statics as statics

if TYPE_CHECKING:
    from febris.sepsis.cohort.folder import Cohort as Cohort
    from febris.sepsis.cohort.folder import SepsisStay as SepsisStay
    from febris.sepsis.cohort.hourly_grid import stay_timelines as stay_timelines
    from febris.sepsis.cohort.hourly_grid import timeline_at as timeline_at
    from febris.sepsis.cohort.hourly_grid import timeline_of as timeline_of
    from febris.sepsis.cohort.preparation import prepare as prepare

# Advice without a model needs none of these.
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "folder": ["Cohort", "SepsisStay"],
        "hourly_grid": ["stay_timelines", "timeline_at", "timeline_of"],
        "preparation": ["prepare"],
    },
)
