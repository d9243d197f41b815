"""Each family, type and format, against a float64 forward pass."""

import metalloid
import numpy as np
import pytest
from decoder_checks import QWEN_WINDOW, SCALINGS, check_logits, check_model, sizes
from metalloid import llm, ops
from model_folders import FAMILIES, RandomModel, as_version_5, random_model, real, stored

pytestmark = pytest.mark.usefixtures("either_kernels")
slow = pytest.mark.slow
WIDE = sizes(128, 256, 4, 2, 32)


def check(reference, folder, device, length=21, **options):
    model = llm.load(reference.save(folder), device, **options)
    check_model(model, reference, reference.prompt(length))
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gives_the_reference_logits_and_greedy_tokens(tmp_path, device, family):
    reference = random_model(family)
    model = check(reference, tmp_path, device)
    assert (model.architecture, model.vocabulary, model.context, model.bits) == (family, 256, 4096, None)
    assert model.generate(reference.prompt(3), 20) == reference.generate(reference.prompt(3), 20)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("family", ["gemma3_text", *(pytest.param(each, marks=slow) for each in FAMILIES[:3])])
def test_16_bit_weights_keep_their_type(tmp_path, device, family, dtype):
    assert check(random_model(family, dtype=dtype), tmp_path, device).dtype.name == dtype


@pytest.mark.parametrize(
    ("saved", "wanted"), [("bfloat16", "float32"), ("float32", "float16"), ("float16", "bfloat16")]
)
def test_weights_are_converted_to_the_type_asked_for(tmp_path, device, saved, wanted):
    original = random_model("gemma3_text", dtype=saved, attention_bias=True)
    rounded = {
        name: stored(real(array), wanted) if array.ndim == 2 else array for name, array in original.tensors.items()
    }
    model = llm.load(original.save(tmp_path), device, dtype=wanted)
    assert model.dtype.name == wanted
    check_logits(model, RandomModel(original.config, rounded, wanted), original.prompt(21))


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("family", ["llama", "gemma3_text"])
def test_scaled_rope_is_read_from_either_version_of_config(tmp_path, device, family, scaling):
    reference = random_model(family, rope_scaling=SCALINGS[scaling])
    check(reference, tmp_path, device)
    model = llm.load(reference.save(tmp_path, config=as_version_5(reference.config)), device)
    check_logits(model, reference, reference.prompt(21))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
        ("llama", {"hidden_act": "gelu_pytorch_tanh", "rope_scaling": {"type": "linear", "factor": 2}}),
        ("qwen2", QWEN_WINDOW),
        ("qwen2", QWEN_WINDOW | {"use_sliding_window": False}),
        ("qwen3", QWEN_WINDOW | {"layer_types": ["sliding_attention", "full_attention"], "attention_bias": True}),
        ("gemma3_text", {"final_logit_softcapping": 3.0, "attn_logit_softcapping": 1.0, "tie_word_embeddings": False}),
        ("gemma3_text", {"layer_types": ["full_attention", "sliding_attention"], "sliding_window": 1}),
    ],
)
def test_optional_settings(tmp_path, device, family, settings):
    check(random_model(family, **settings), tmp_path, device)


@pytest.mark.parametrize(
    ("family", "shape", "dtype"),
    [
        ("qwen2", (42, 75, 7, 1, 6), "float32"),
        pytest.param("qwen2", (42, 75, 7, 1, 6), "bfloat16", marks=slow),
        pytest.param("llama", (33, 17, 3, 3, 2, 5), "float16", marks=slow),
        pytest.param("llama", (40, 100, 5, 5, 8), "bfloat16", marks=slow),
        pytest.param("llama", (72, 200, 9, 3, 24), "float32", marks=slow),
        pytest.param("qwen2", (448, 520, 14, 2, 64), "bfloat16", marks=slow),
        pytest.param("qwen3", (100, 36, 2, 1, 80), "bfloat16", marks=slow),
        pytest.param("qwen3", (256, 768, 16, 8, 128), "bfloat16", marks=slow),
        pytest.param("qwen3", (96, 64, 32, 1, 16), "float32", marks=slow),
        pytest.param("gemma3_text", (72, 136, 4, 1, 256), "float32", marks=slow),
        pytest.param("gemma3_text", (48, 64, 1, 1, 512), "bfloat16", marks=slow),
    ],
)
def test_odd_sizes(tmp_path, device, family, shape, dtype):
    check(random_model(family, dtype=dtype, **sizes(*shape)), tmp_path, device, length=37)


@slow
@pytest.mark.parametrize(
    ("window", "head", "dtype"),
    [(8, 32, "float32"), (100, 64, "bfloat16"), (512, 256, "bfloat16"), (300, 128, "float16"), (700, 32, "float32")],
)
def test_a_prompt_of_several_chunks_far_past_the_window(tmp_path, device, window, head, dtype):
    # Small frequencies keep the angles, which float32 rounds, as small as those of a short prompt.
    rope = {"rope_scaling": SCALINGS["linear"] | {"factor": 64.0}}
    settings = sizes(64, 128, 2, 1, head, 256) | QWEN_WINDOW | rope | {"sliding_window": window}
    check(random_model("qwen3", dtype=dtype, **settings), tmp_path, device, length=1100)


@pytest.mark.parametrize(
    ("family", "dtype", "bits", "group_size"),
    [
        ("qwen2", "float32", 4, 64),
        ("gemma3_text", "bfloat16", 8, 32),
        pytest.param("llama", "float16", 4, 32, marks=slow),
        pytest.param("qwen3", "bfloat16", 4, 128, marks=slow),
        pytest.param("qwen3", "float32", 8, 128, marks=slow),
        pytest.param("llama", "float16", 8, 64, marks=slow),
    ],
)
def test_a_folder_that_mlx_quantised(tmp_path, device, family, dtype, bits, group_size):
    model = check(random_model(family, dtype=dtype, **WIDE).quantized(bits, group_size), tmp_path, device)
    assert (model.bits, model.dtype.name) == (bits, dtype)


def test_modules_with_formats_of_their_own(tmp_path, device):
    overrides = {
        "model.embed_tokens": False,
        "model.layers.0.self_attn.q_proj": {"bits": 4, "group_size": 128},
        "model.layers.0.self_attn.v_proj": {"bits": 8, "group_size": 32},
        "model.layers.0.mlp.up_proj": {"bits": 8, "group_size": 32},
        "model.layers.1.self_attn.k_proj": False,
        "model.layers.1.mlp.gate_proj": False,
    }
    assert check(random_model("qwen2", **WIDE).quantized(4, 64, overrides), tmp_path, device).bits == 4


@pytest.mark.parametrize(
    ("dtype", "bits", "group_size"), [("float32", 4, 64), pytest.param("float16", 8, 32, marks=slow)]
)
def test_quantising_on_loading_is_the_quantize_op(tmp_path, device, dtype, bits, group_size):
    # The embedding spans several bands, and no group divides the columns of down_proj.
    original = random_model("qwen2", dtype=dtype, **sizes(128, 200, 4, 2, 32, 5000))
    tensors = dict(original.tensors)
    for name, array in original.tensors.items():
        if array.ndim == 2 and "down_proj" not in name:
            parts = ops.quantize(metalloid.tensor(array, device=device), group_size, bits)
            names = [name.replace("weight", key) for key in ("weight", "scales", "biases")]
            tensors |= {key: part.numpy() for key, part in zip(names, parts, strict=True)}
    config = original.config | {"quantization": {"bits": bits, "group_size": group_size}}
    reference, prompt = RandomModel(config, tensors, dtype), original.prompt(21)

    model = llm.load(original.save(tmp_path / "plain"), device, bits=bits, group_size=group_size)
    check_model(model, reference, prompt)
    saved = llm.load(reference.save(tmp_path / "quantised"), device, bits=bits)
    assert (model.bits, model.weight_bytes) == (bits, saved.weight_bytes)
    assert np.array_equal(model.logits(prompt).numpy(), saved.logits(prompt).numpy())
