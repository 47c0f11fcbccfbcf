"""The chance that a regimen covers a patient's infection, from published or a site's own rates."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
