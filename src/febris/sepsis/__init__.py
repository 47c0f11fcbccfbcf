"""Antibiotic advice in sepsis, after OptAB (Wendland et al., npj Digital Medicine 2024).

Each name is imported when it is first used, so that the rules answer without loading JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
