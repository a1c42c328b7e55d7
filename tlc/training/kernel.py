"""How the trainers' inner loops are compiled."""

from numba import njit

from tlc.support.caches import ensure_cache_directory

ensure_cache_directory("numba")

# Sums may be reordered, so that they vectorise; infinities keep their meaning.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "nnan"}

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath=FAST_MATH)
ieee_kernel = njit(cache=True, nogil=True, error_model="numpy")  # without fast math, so that NaN is preserved
