"""How the advice stands to what grew and to what was given, and how well a model forecasts."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
