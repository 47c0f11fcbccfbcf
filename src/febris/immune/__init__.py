"""Risk of primary immunodeficiency, by the method of PI Prob (Rider et al. 2021).

Each name is imported when it is first used, so that one patient is answered without loading SciPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
