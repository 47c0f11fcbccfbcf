from .checking.in_memory import checked_events as checked_events
