"""Normal draws in float32, by Box and Muller's transform.

The logarithm, sine and cosine are series, exact to float32's rounding, because the compiler
vectorises those and not its own functions.
"""

import math

import numpy as np

from rmtdist.tiles.compiled import compiled

_RUN = 2**15  # words, whose halves give the radii and the angles; part of what a seed means
_ATANH = tuple(np.float32(1 / power) for power in range(9, 0, -2))
_SINE = tuple(np.float32((-1) ** (i // 2) / math.factorial(i)) for i in range(13, 0, -2))
_COSINE = tuple(np.float32((-1) ** (i // 2) / math.factorial(i)) for i in range(12, -1, -2))
_ROOT_OF_A_HALF = np.float32(0.5**0.5).view(np.int32)
_ONE, _HALF, _WORD = np.float32(1), np.float32(0.5), np.float32(2.0**-32)


def standard_normal(rng: np.random.Generator, count: int) -> np.ndarray:
    words = rng.bit_generator.random_raw(-(-count // 2)).view(np.uint32)
    _transform(words)
    return words.view(np.float32)[:count]


@compiled
def _transform(words: np.ndarray) -> None:
    for start in range(0, len(words), _RUN):
        run = words[start : start + _RUN]
        first, second = run[: len(run) // 2], run[len(run) // 2 :]
        for i in range(len(first)):
            radius = np.sqrt(np.float32(-2) * _log((np.float32(first[i]) + _HALF) * _WORD))
            # Read as signed, the word puts half the angle within a quarter turn of 0.
            half = np.float32(np.int32(second[i])) * (_WORD * np.float32(np.pi))
            sine, cosine = half * _series(_SINE, half * half), _series(_COSINE, half * half)
            first[i] = np.float32(radius * (cosine * cosine - sine * sine)).view(np.uint32)
            second[i] = np.float32(radius * (sine + sine) * cosine).view(np.uint32)


@compiled
def _log(value: np.float32) -> np.float32:
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(bits - _ROOT_OF_A_HALF) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    ratio = (mantissa - _ONE) / (mantissa + _ONE)
    whole = np.float32(np.int32(exponent)) * np.float32(math.log(2))
    return whole + (ratio + ratio) * _series(_ATANH, ratio * ratio)


@compiled
def _series(coefficients: tuple[np.float32, ...], square: np.float32) -> np.float32:
    total = np.float32(0)
    for coefficient in coefficients:
        total = total * square + coefficient
    return total
