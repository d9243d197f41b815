"""What quantising costs a real model, on about 2,000 tokens of the prose of Python's own reference manual."""

from pydoc_data.topics import topics

import metalloid
import metalloid.llm
import numpy as np
import pytest

pytestmark = pytest.mark.slow

PASSAGES = ["objects", "naming"]
PASSAGE_TOKENS = 1024


@pytest.fixture(scope="module")
def passages(smollm):
    tokenizer = metalloid.llm.load(smollm, device="cpu").tokenizer
    return [tokenizer.encode(" ".join(topics[name].split()))[:PASSAGE_TOKENS] for name in PASSAGES]


def perplexity(logits_of, passages):
    losses = []
    for tokens in passages:
        logits = np.asarray(logits_of(tokens[:-1]))
        logits = logits - logits.max(1, keepdims=True)
        losses.append(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), tokens[1:]])
    return float(np.exp(np.concatenate(losses).mean(dtype=np.float64)))


def test_8_bits_are_within_1_percent_of_16(smollm, passages, device):
    plain, quantised = (
        perplexity(metalloid.llm.load(smollm, device, bits=bits).logits, passages) for bits in (None, 8)
    )
    print(f"perplexity: {plain:.3f} unquantised, {quantised:.3f} at 8 bits")
    # Guessing would score 49,152, and be as good at any precision.
    assert plain < 30
    assert quantised == pytest.approx(plain, rel=0.01)


@pytest.fixture(scope="module")
def mlx_4_bits(smollm, passages, torch, tmp_path_factory):
    """A folder that mlx-lm has converted, and the perplexity of the weights that MLX reads from it."""
    mx = pytest.importorskip("mlx.core")
    transformers = pytest.importorskip("transformers")
    mlx_lm = pytest.importorskip("mlx_lm")
    folder = tmp_path_factory.mktemp("mlx") / "4-bit"
    mlx_lm.convert(str(smollm), folder, quantize=True, q_bits=4, q_group_size=64)

    # MLX's own products would take five minutes on Linux, so transformers runs the weights.
    stored = {
        name: array.astype(mx.float32) if array.dtype == mx.bfloat16 else array
        for name, array in mx.load(str(folder / "model.safetensors")).items()
    }
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm).float().requires_grad_(False)
    for name, weight in model.named_parameters():
        if weight.ndim == 2:
            parts = [stored[name.replace("weight", part)] for part in ("weight", "scales", "biases")]
            weight.copy_(torch.from_numpy(np.array(mx.dequantize(*parts, group_size=64, bits=4))))
    return folder, perplexity(lambda tokens: model(torch.tensor([tokens])).logits[0], passages)


def test_4_bits_are_within_2_percent_of_mlx(smollm, passages, mlx_4_bits, device):
    folder, theirs = mlx_4_bits
    from_their_folder = perplexity(metalloid.llm.load(folder, device).logits, passages)
    on_loading = perplexity(metalloid.llm.load(smollm, device, bits=4).logits, passages)
    print(
        f"perplexity at 4 bits: {theirs:.3f} for MLX's, {from_their_folder:.3f} from its folder, {on_loading:.3f} ours"
    )
    assert from_their_folder == pytest.approx(theirs, rel=0.02)
    assert on_loading == pytest.approx(theirs, rel=0.02)
