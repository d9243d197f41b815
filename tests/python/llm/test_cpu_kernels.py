"""The CPU's own kernels, at sizes that end inside a panel, a slab, a block or a tile."""

import decoder_checks
import metalloid
import metalloid.llm
import model_folders
import pytest

ODD = {"vocab_size": 333, "hidden_size": 141, "intermediate_size": 275, "head_dim": 42, "num_key_value_heads": 1}
BIASES = {"attention_bias": True, "mlp_bias": True}
GROUPED = {"vocab_size": 333, "hidden_size": 128, "intermediate_size": 384}


def load(model, folder):
    return metalloid.llm.load(model.save(folder), "cpu")


def test_odd_sizes_with_biases(tmp_path):
    model = model_folders.random_model("llama", num_attention_heads=3, **ODD, **BIASES)
    loaded = load(model, tmp_path)
    for length in (1, 4, 5, 13, 101):
        decoder_checks.check_logits(loaded, model, model.prompt(length))
    # The caches end before, at and after a block of 32 keys.
    prompts = [model.prompt(length) for length in (1, 30, 62, 5, 9)]
    expected = [model.generate(prompt, 6) for prompt in prompts]
    for count in (2, 5):
        assert loaded.generate(prompts[:count], 6) == expected[:count]


@pytest.mark.slow
@pytest.mark.parametrize(("bits", "group_size"), [(4, 32), (4, 128), (8, 64)])
def test_quantized(tmp_path, bits, group_size):
    model = model_folders.random_model("llama", num_hidden_layers=1, **GROUPED).quantized(bits, group_size)
    loaded = load(model, tmp_path)
    for length in (2, 7):
        decoder_checks.check_logits(loaded, model, model.prompt(length))


@pytest.mark.slow
def test_a_vector_larger_than_metals_threadgroup_memory(tmp_path):
    model = model_folders.random_model("llama", num_hidden_layers=1, intermediate_size=8200)
    decoder_checks.check_logits(load(model, tmp_path), model, model.prompt(1))


@pytest.mark.slow
@pytest.mark.parametrize("bits", [None, 4])
def test_the_checker_finds_nothing(tmp_path, bits):
    sizes = GROUPED if bits else ODD | {"num_attention_heads": 3}
    model = model_folders.random_model("qwen3", dtype="bfloat16", num_hidden_layers=1, **sizes)
    model = model.quantized(bits) if bits else model
    with metalloid.check(strict=True):
        decoder_checks.check_model(load(model, tmp_path), model, model.prompt(53), count=3)
