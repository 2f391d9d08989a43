"""exp and log, written so that the loops which call them vectorise."""

import numpy as np

from tdsv.kernels import kernel

ROOT_HALF_BITS = 0x3F3504F3  # of the float32 nearest to the square root of 1/2


@kernel
def exp(x: np.float32) -> np.float32:
    """exp(x) to 3e-7 for x in [-80, 80], clamped beyond. The C library's does not vectorise."""
    x = min(max(x, np.float32(-80)), np.float32(80))
    twos = np.floor(x * np.float32(1.442695041) + np.float32(0.5))
    rest = x - twos * np.float32(0.693147181)
    series = np.float32(1 / 720)
    series = series * rest + np.float32(1 / 120)
    series = series * rest + np.float32(1 / 24)
    series = series * rest + np.float32(1 / 6)
    series = series * rest + np.float32(1 / 2)
    series = (series * rest + np.float32(1)) * rest + np.float32(1)
    return series * np.int32((np.int32(twos) + np.int32(127)) << np.int32(23)).view(np.float32)


@kernel
def log(x: np.float32) -> np.float32:
    """log(x) to float32's precision, for positive, normal x. Numpy's takes several times as long."""
    bits = np.float32(x).view(np.int32)
    twos = np.int32((bits - ROOT_HALF_BITS) >> 23)
    rest = np.int32(bits - (twos << 23)).view(np.float32)
    ratio = (rest - np.float32(1)) / (rest + np.float32(1))
    square = ratio * ratio
    series = ((np.float32(2 / 7) * square + np.float32(2 / 5)) * square + np.float32(2 / 3)) * square + np.float32(2)
    return np.float32(twos) * np.float32(0.693147181) + ratio * series
