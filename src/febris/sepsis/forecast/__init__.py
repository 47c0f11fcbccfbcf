"""The neural CDE that forecasts SOFA, three labs and death under each regimen.

Only training loads JAX. A model answers in NumPy, from the same network code.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
