"""What the tests of `metalloid tune` share."""

import json
from pathlib import Path

FIXTURES = Path(__file__).parent / "tuning"

SCALE = """
#include <metal_stdlib>
using namespace metal;
#ifndef FACTOR
#define FACTOR 2
#endif
#ifndef DELAY
#define DELAY 0
#endif
kernel void scale(device const float* x, device float* y, constant uint& n, uint i [[thread_position_in_grid]]) {
  float value = x[i];
  for (uint step = 0; step < DELAY; ++step) value *= float(min(n, 1u));
  y[i] = FACTOR * value;
}
"""


def manifest(file="m.json", **changes):
    """Writes a manifest of a kernel that doubles its input. A key that is given as None is left out."""
    Path("scale.metal").write_text(SCALE)
    keys = {
        "version": 1,
        "source": "scale.metal",
        "kernel": "scale",
        "inputs": {"x": "float[n]"},
        "outputs": {"y": "float[n]"},
        "values": ["n"],
        "grid": "n",
        "threadgroup": 32,
        "reference": {"op": "mul", "arguments": ["x", 2]},
        "shapes": [{"n": 256}],
    } | changes
    Path(file).write_text(json.dumps({key: value for key, value in keys.items() if value is not None}, indent=2))


def sweep(cli, arguments="m.json", **options):
    return json.loads(cli(f"tune {arguments} --device {cli.device} --json", **options).stdout)


def by_variant(report):
    results = {result["variant"]: result for result in report["results"]}
    assert len(results) == len(report["results"])
    return results


def statuses(report):
    return {name: result["status"] for name, result in by_variant(report).items()}
