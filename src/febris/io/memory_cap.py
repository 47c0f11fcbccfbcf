"""A cap such as `ulimit -v`, which also counts what libraries reserve and never use."""

import os
import sys

_M_ARENA_MAX = -8  # from glibc's malloc.h


def address_space_cap() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if cap == resource.RLIM_INFINITY else cap


def reserve_little() -> None:
    """For a whole process, before it loads Arrow or DuckDB, or starts threads."""
    # Arrow's own allocator reserves a gigabyte at once.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if address_space_cap():
        import ctypes

        # DuckDB's allocator keeps the addresses of what it has freed: 0.8 GB in a large `prepare`.
        os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "retain:false")
        # glibc reserves 64 MB for each thread that allocates, and DuckDB starts a dozen.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 2)
