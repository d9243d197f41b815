"""bench/llm.py compares logits and greedy tokens with transformers', on random weights, and fails if ours are worse."""

import importlib.util

import metalloid
import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="it needs transformers"),
]


@pytest.mark.parametrize(("shape", "gigabytes"), [("qwen3-0.6b", 8), ("gemma-3-1b", 12), ("qwen3-8b", 60)])
def test_a_published_shape_agrees_on_a_gpu(python, root, torch, shape, gigabytes):
    if not torch.cuda.is_available() or metalloid.Device("cuda").memory < gigabytes * 1e9:
        pytest.skip(f"it needs an NVIDIA GPU with {gigabytes} GB")
    assert "greedy tokens" in python(root / "bench/llm.py", shape, "--parts", "agreement")


def test_the_benchmark_runs_on_a_cpu(python, root):
    assert "greedy tokens" in python(root / "bench/llm.py", "tiny", "--device", "cpu", "--samples", "1")
