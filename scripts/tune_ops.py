"""Tunes built-in ops on the shapes whose winners ship with the library, and adds the winners to a database.

python scripts/tune_ops.py src/select/defaults/sm_90.json
"""

import argparse
from collections.abc import Iterator
from typing import Any

import metalloid

# The layers of a decoder, as N x K.
MATVEC = [(896, 896), (1152, 896), (9728, 896), (896, 4864), (151936, 896), (12288, 4096)]
MATRIX = [{"rows": 16384, "columns": 4096}]
IMAGES = [{"n": 64, "c": 256, "h": 64, "w": 64}]


def manifests() -> Iterator[dict[str, Any]]:
    def along(op: str, dim: int) -> dict[str, Any]:
        return {"op": op, "inputs": matrix, "attributes": {"dim": dim}, "shapes": MATRIX}

    matrix = {"x": "half[rows, columns]"}
    images = {"x": "half[n, c, h, w]"}
    row = {"normalized_shape": ["columns"]}
    yield {"op": "gelu", "inputs": matrix, "shapes": MATRIX}
    yield from (along(op, dim) for op, dim in [("sum", 1), ("sum", 0), ("argmax", 1), ("cumsum", 1), ("softmax", 1)])
    weight, bias = {"weight": "half[columns]"}, {"bias": "half[columns]"}
    yield {"op": "layer_norm", "inputs": matrix | weight | bias, "attributes": row, "shapes": MATRIX}
    yield {"op": "rms_norm", "inputs": matrix | weight, "attributes": row, "shapes": MATRIX}
    channels = {"weight": "half[c]", "bias": "half[c]"}
    yield {"op": "group_norm", "inputs": images | channels, "attributes": {"num_groups": 32}, "shapes": IMAGES}
    yield {"op": "max_pool2d", "inputs": images, "attributes": {"kernel_size": 2}, "shapes": IMAGES}
    yield {"op": "contiguous", "inputs": matrix, "arguments": ["x.T"], "shapes": MATRIX}
    layer = {"inputs": {"x": "half[1, k]", "w": "half[n, k]"}, "shapes": [{"n": n, "k": k} for n, k in MATVEC]}
    yield {"op": "linear"} | layer
    yield {"op": "matmul", "arguments": ["x", "w.T"]} | layer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("database")
    parser.add_argument("ops", nargs="*", help="only these")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--budget", type=float, help="seconds for each shape (default: try everything)")
    arguments = parser.parse_args()

    faults = 0
    for manifest in manifests():
        if arguments.ops and manifest["op"] not in arguments.ops:
            continue
        is_matvec = manifest["op"] in ("linear", "matmul")
        report = metalloid.tune(
            manifest,
            device=arguments.device,
            database=arguments.database,
            backends="matvec_rows" if is_matvec else None,
            budget=arguments.budget and arguments.budget * len(manifest["shapes"]),
            progress=False,
        )
        print(
            f"{manifest['op']} {manifest.get('attributes', '')}: {len(report['results'])} in {report['seconds']:.1f} s"
        )
        for result in report["results"]:
            if result["best"]:
                print(f"  {result['shape']}: {result['variant']}, {result['time_us']:.2f} us", flush=True)
            elif result["status"] in ("wrong", "failed"):
                faults += 1
                print(f"  {result['shape']}: {result['variant']} is {result['status']}: {result['reason']}")
    return 1 if faults else 0


if __name__ == "__main__":
    raise SystemExit(main())
