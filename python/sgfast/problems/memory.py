"""Whether this machine can hold a dense Hessian."""

import os

_COPIES = 5  # That Newton's method holds at once.
_ALWAYS_FITS = 2000


def fits_in_memory(size: int) -> bool:
    """Whether there is room to form and factor a `size` x `size` matrix of float64."""
    if size < _ALWAYS_FITS:
        return True
    return _COPIES * 8 * size**2 < os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
