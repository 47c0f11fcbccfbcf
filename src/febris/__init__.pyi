from .errors import InputError as InputError
from .events.options import ReadOptions as ReadOptions
from .events.record import Record as Record
from .site import Site as Site
from .sources import read_records as read_records
