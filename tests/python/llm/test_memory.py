"""The peak of a process's resident memory, against the weights and the cache."""

import sys

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]

MIB = 1 << 20
# Python, the library, its compiler at work, and a chunk's activations.
FIXED_OVERHEAD = 160 * MIB

# `ru_maxrss` would start from the peak of the parent.
PROGRAM = """
import pathlib, sys
import metalloid.llm
model = metalloid.llm.load(sys.argv[1], device="cpu", bits=int(sys.argv[2]) or None)
cache = metalloid.llm.Cache()
model.generate(list(range(1000, 2000)), 16, stop_tokens=[], cache=cache)
peak = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(model.weight_bytes + cache.nbytes, int(peak) * 1024)
"""


@pytest.mark.parametrize("bits", [0, 8, 4])
def test_the_peak_is_the_weights_and_the_cache(smollm, python, monkeypatch, bits):
    monkeypatch.setenv("METALLOID_CACHE_MIB", "0")
    needed, peak = map(int, python("-c", PROGRAM, smollm, str(bits)).split())
    print(f"{needed / MIB:.0f} MiB of weights and cache, and {(peak - needed) / MIB:.0f} MiB more at the peak")
    assert peak <= 1.1 * needed + FIXED_OVERHEAD
