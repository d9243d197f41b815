#!/usr/bin/env python3
"""Prints msl/metalloid/float64/tables.h. It needs mpmath.

Each polynomial interpolates its function at Chebyshev's points, which is within a small factor of the best fit.
"""

import struct
from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.prec = 1400
LOG_ENTRIES = range(45, 92)


def bits(value: Any) -> int:
    return int(struct.unpack("<Q", struct.pack("<d", float(value)))[0])


def constant(name: str, word: int) -> None:
    print(f"constexpr constant ulong {name} = 0x{word:016x};")


def table(name: str, words: list[int]) -> None:
    print(f"constexpr constant ulong {name}[] = {{")
    for first in range(0, len(words), 5):
        print("    " + " ".join(f"0x{word:016x}," for word in words[first : first + 5]))
    print("};")


def fit(function: Callable[[Any], Any], low: Any, high: Any, terms: int) -> list[Any]:
    with mp.workprec(250):
        return list(reversed(mp.chebyfit(function, [low, high], terms)))


def polynomial(name: str, meaning: str, coefficients: list[Any]) -> None:
    print(f"\n// {meaning}")
    print(f"constexpr constant int {name}Terms = {len(coefficients)};")
    table(name, [bits(c) for c in coefficients])


def split(value: Any) -> list[int]:
    """A multiple of 2^-42, which stays exact when it is multiplied by an exponent, and the rest."""
    high = mp.nint(value * 2**42) / 2**42
    return [bits(high), bits(value - high)]


def expansion(value: Any, count: int) -> list[int]:
    return [bits(value), *expansion(value - float(value), count - 1)] if count else []


def flat_erfc(t: Any) -> Any:
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def main() -> None:
    print("// The constants of math.h, as the bits of float64 values. scripts/float64_tables.py writes this file.")
    print("#pragma once\n\nnamespace metalloid {\nnamespace binary64 {\n\n// clang-format off")
    constant("kLn2", bits(mp.ln2))
    for names, words in [
        (("kLn2High", "kLn2Low"), split(mp.ln2)),
        (("kInverseLn2", "kInverseLn2Low"), expansion(1 / mp.ln2, 2)),
        (("kInverseLn10", "kInverseLn10Low"), expansion(1 / mp.ln10, 2)),
    ]:
        for name, word in zip(names, words, strict=True):
            constant(name, word)
    constant("kTwoOverPi", bits(2 / mp.pi))

    print("\n// pi / 2 as the sum of three numbers.")
    table("kHalfPi", expansion(mp.pi / 2, 3))
    print("\n// In fixed point: pi / 2 with one whole bit, and 2 / pi with one whole word.")
    constant("kHalfPiBits", int(mp.nint(mp.pi * 2**62)))
    table("kTwoOverPiBits", [int(2 / mp.pi * 2 ** (64 * i)) % 2**64 for i in range(20)])

    print("\n// log(64 / j) in two parts, for each j.")
    print(f"constexpr constant int kFirstLogEntry = {LOG_ENTRIES[0]};")
    table("kLogTable", [word for j in LOG_ENTRIES for word in split(mp.log(mp.mpf(64) / j))])

    polynomial("kExp", "e^x", [1, 1, *fit(lambda x: (mp.expm1(x) - x) / x**2, -0.347, 0.3471, 11)])
    log_tail = fit(lambda x: (mp.log1p(x) - x + x * x / 2) / x**3, -0.0112, 0.0112, 8)
    polynomial("kLog", "(log1p(x) - x) / x^2", [-0.5, *log_tail])
    polynomial("kErf", "erf(x) / x - 1, in x^2", fit(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, 0, 1, 13))
    polynomial("kErfc", "(1 + 2x) e^(x^2) erfc(x), in (x - 4) / (x + 4)", fit(flat_erfc, -0.78, 0.75, 22))
    polynomial("kSin", "(sin(x) / x - 1) / x^2, in x^2", fit(lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z, 0, 0.62, 7))
    print("\n// (cos(x) - 1) / x^2, in x^2")
    table("kCos", [bits(c) for c in fit(lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, 0, 0.62, 7)])
    print("// clang-format on\n\n}  // namespace binary64\n}  // namespace metalloid")


if __name__ == "__main__":
    main()
