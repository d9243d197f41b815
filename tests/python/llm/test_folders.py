"""Folders as they are published, and those that are refused."""

import json
import os
import re

import metalloid
import numpy as np
import pytest
from decoder_checks import LLAMA3, SCALINGS, check_logits, sizes
from metalloid import llm
from model_folders import RandomModel, random_model, write_safetensors

INDEX = "model.safetensors.index.json"
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"


def check(folder, reference):
    model = llm.load(folder, "cpu")
    check_logits(model, reference, reference.prompt(21))
    return model


def refused(folder, *words, error=ValueError, **options):
    with pytest.raises(error) as caught:
        llm.load(folder, "cpu", **options)
    for word in words:
        assert word in str(caught.value)


def with_tensors(model, changes):
    """None removes a tensor."""
    tensors = {name: array for name, array in (model.tensors | changes).items() if array is not None}
    return RandomModel(model.config, tensors, model.dtype)


def test_shards_may_be_links_as_in_the_hubs_cache(tmp_path):
    reference = random_model("qwen3")
    snapshot = tmp_path / "snap shøt"
    snapshot.mkdir()
    for file in reference.save(tmp_path / "blobs", shards=3).iterdir():
        (snapshot / file.name).symlink_to(f"../blobs/{file.name}")
    check(snapshot, reference)


def test_the_files_are_not_needed_once_loaded(tmp_path):
    reference = random_model()
    model = llm.load(reference.save(tmp_path), "cpu")
    (tmp_path / "model.safetensors").write_bytes(b"")
    check_logits(model, reference, reference.prompt(21))


def test_a_config_as_windows_saves_it(tmp_path):
    reference = random_model()
    text = json.dumps(reference.config | {"hidden_size": 64.0, "rope_theta": 5000}, indent=2)
    (reference.save(tmp_path) / "config.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    check(tmp_path, reference)


def test_a_tied_head_may_be_stored_under_either_name_or_both(tmp_path):
    reference = random_model("qwen2")
    table = reference.tensors[EMBEDDING]
    size = check(reference.save(tmp_path), reference).weight_bytes
    for changes in [{HEAD: table}, {HEAD: table, EMBEDDING: None}]:
        assert check(with_tensors(reference, changes).save(tmp_path), reference).weight_bytes == size


def test_a_stored_head_that_differs_is_not_tied(tmp_path):
    tied = random_model("qwen2")
    head = tied.tensors[EMBEDDING].copy()
    head[-1] *= -1
    reference = with_tensors(tied, {HEAD: head})
    check(reference.save(tmp_path), reference)


def test_tensors_that_cannot_change_the_logits_are_ignored(tmp_path):
    reference = random_model()
    extra = {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(8), "v_head.weight": np.ones(64)}
    check(with_tensors(reference, extra).save(tmp_path), reference)


@pytest.mark.parametrize(("body", "others"), [("language_model.model.", ""), ("model.language_model.", "model.")])
def test_the_text_part_of_multimodal_gemma_with_its_defaults(tmp_path, body, others):
    given = {"vocab_size": 256, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 6, "sliding_window": 8}
    given |= {"model_type": "gemma3_text", "rope_scaling": SCALINGS["linear"]}
    defaults = sizes(16, 32, 8, 4, 256) | {"query_pre_attn_scalar": 256, "sliding_window_pattern": 6}
    defaults |= {"rms_norm_eps": 1e-6, "rope_theta": 1e6, "rope_local_base_freq": 1e4}
    reference = random_model("gemma3_text", **defaults | given)
    tensors = {name.replace("model.", body, 1): array for name, array in reference.tensors.items()}
    tensors |= {
        f"{others}{part}.weight": np.ones(3, np.float32) for part in ("vision_tower.a", "multi_modal_projector")
    }
    config = {"model_type": "gemma3", "text_config": given, "eos_token_id": [1, 106]}
    model = check(RandomModel(config, tensors, "float32").save(tmp_path), reference)
    assert (model.architecture, model.context, model.stop_tokens) == ("gemma3_text", 131072, [1, 106])


@pytest.mark.parametrize(
    ("in_config", "generation", "expected"),
    [
        (3, None, [3]),
        ([3, 4], {}, [3, 4]),
        (3, {"eos_token_id": [5, 6]}, [5, 6]),
        (3, {"eos_token_id": None}, [3]),
        (None, None, []),
        ([151643, 7, -1], None, [7]),
    ],
)
def test_stop_tokens(tmp_path, in_config, generation, expected):
    random_model(eos_token_id=in_config).save(tmp_path)
    if generation is not None:
        (tmp_path / "generation_config.json").write_text(json.dumps(generation))
    assert llm.load(tmp_path, "cpu").stop_tokens == expected


def test_yarn_stretches_the_context(tmp_path):
    random_model("qwen3", max_position_embeddings=1024, rope_scaling=SCALINGS["yarn"]).save(tmp_path)
    assert llm.load(tmp_path, "cpu").context == 4096


MLX = {"bits": 4, "group_size": 64}
BAD_SETTINGS = [
    ("llama", {"model_type": "mistral"}, 'model_type is "mistral"'),
    ("llama", {"model_type": None}, "model_type"),
    ("qwen3", {"model_type": "qwen3_moe"}, "qwen3_moe"),
    ("qwen3", {"num_experts": 8}, "mixtures of experts"),
    ("qwen3", {"architectures": ["Qwen3ForSequenceClassification"]}, "Qwen3ForSequenceClassification"),
    ("qwen3", {"is_causal": False}, "bidirectional"),
    ("gemma3_text", {"use_bidirectional_attention": True}, "bidirectional"),
    ("qwen3", {"per_layer_config": {"1": {"intermediate_size": 8}}}, "per_layer_config"),
    ("llama", {"hidden_act": "gelu"}, 'hidden_act is "gelu"'),
    ("gemma3_text", {"hidden_activation": "relu"}, 'hidden_activation is "relu"'),
    ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2}}, "dynamic"),
    ("llama", {"rope_parameters": {"rope_type": "longrope"}}, "longrope"),
    ("gemma3_text", {"rope_parameters": {"sliding_attention": {"rope_type": "other"}}}, "sliding_attention.rope_type"),
    ("gemma3_text", {"rope_parameters": SCALINGS["linear"]}, "full_attention"),
    ("qwen3", {"rope_parameters": {"full_attention": {"rope_theta": 10}}}, "each kind of layer"),
    ("qwen3", {"rope_theta": None, "rope_parameters": {"rope_theta": 1e6}, "rope_scaling": SCALINGS["yarn"]}, "merged"),
    ("llama", {"rope_scaling": {"factor": 2}}, "rope_type is missing"),
    ("llama", {"rope_scaling": {"rope_type": "linear"}}, "factor is missing"),
    ("llama", {"rope_scaling": {"rope_type": "linear", "factor": 0}}, "factor is 0"),
    ("llama", {"rope_scaling": LLAMA3 | {"high_freq_factor": 0.5}}, "high_freq_factor"),
    ("llama", {"rope_scaling": SCALINGS["yarn"], "rope_theta": 1}, "rope_theta"),
    ("llama", {"rope_scaling": "linear"}, "rope_scaling"),
    ("llama", {"rope_theta": None}, "rope_theta is null"),
    ("llama", {"rope_parameters": {"rope_theta": None}}, "rope_parameters.rope_theta is null"),
    ("llama", {"rms_norm_eps": None}, "rms_norm_eps is null"),
    ("llama", {"rope_theta": -1}, "rope_theta is -1"),
    ("llama", {"rope_theta": 1e300}, "rope_theta"),
    ("llama", {"rope_traditional": True}, "interleaved"),
    ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
    ("llama", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
    ("gemma3_text", {"layer_types": ["full_attention"]}, "2 entries"),
    ("gemma3_text", {"layer_types": ["full_attention", "linear_attention"]}, "linear_attention"),
    ("gemma3_text", {"layer_types": [1, 2]}, "layer_types"),
    ("gemma3_text", {"sliding_window": None}, "sliding_window"),
    ("gemma3_text", {"sliding_window": 0}, "sliding_window"),
    ("gemma3_text", {"sliding_window_pattern": 0}, "sliding_window_pattern"),
    ("qwen2", {"layer_types": ["sliding_attention"] * 2}, "sliding_window"),
    ("llama", {"num_key_value_heads": 3}, "num_key_value_heads is 3"),
    ("llama", {"head_dim": 15}, "head_dim is 15"),
    ("llama", {"head_dim": 1024}, "head_dim is 1024"),
    ("llama", {"num_attention_heads": 0}, "num_attention_heads"),
    ("llama", {"num_hidden_layers": 10**12}, "num_hidden_layers"),
    ("llama", {"vocab_size": 2**64 + 256}, "vocab_size"),
    ("llama", {"hidden_size": "64"}, "hidden_size"),
    ("llama", {"hidden_size": 64.5}, "hidden_size"),
    ("llama", {"rms_norm_eps": -1}, "rms_norm_eps"),
    ("llama", {"tie_word_embeddings": "false"}, "tie_word_embeddings"),
    ("llama", {"eos_token_id": "</s>"}, "eos_token_id"),
    ("llama", {"quantization_config": MLX | {"quant_method": "gptq"}}, "gptq"),
    ("llama", {"quantization_config": MLX | {"quant_method": "awq"}}, "awq"),
    ("llama", {"quantization_config": {"quant_method": "fp8"}}, "fp8"),
    ("llama", {"quantization_config": {"load_in_4bit": True}}, "load_in_4bit"),
    ("llama", {"quantization": MLX | {"mode": "mxfp4"}}, "mxfp4"),
    ("llama", {"quantization": MLX | {"bits": 3}}, "bits is 3"),
    ("llama", {"quantization": MLX | {"group_size": 16}}, "group_size is 16"),
]


@pytest.mark.parametrize(("family", "settings", "words"), BAD_SETTINGS, ids=[case[2] for case in BAD_SETTINGS])
def test_an_unsupported_setting_is_named_before_any_weights_are_needed(tmp_path, family, settings, words):
    (tmp_path / "config.json").write_text(json.dumps(random_model(family).config | settings))
    refused(tmp_path, "config.json", words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", "empty"),
        (b'{\n"model_type": "llama",\n}', "line 3"),
        (b"[]", "not a JSON object"),
        (b'{"a": 1e999}', "too large"),
        (b"[" * 100_000, "nested"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b" " * 17_000_000, "16 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("name", ["config.json", "generation_config.json", INDEX])
def test_damaged_json(tmp_path, name, text, words):
    (random_model().save(tmp_path, shards=2) / name).write_bytes(text)
    refused(tmp_path, name, words)


@pytest.mark.parametrize(
    ("name", "array", "words"),
    [
        ("model.layers.1.mlp.up_proj.weight", None, "missing"),
        ("model.norm.weight", None, "missing"),
        (HEAD, None, "tie_word_embeddings"),
        (
            "model.layers.0.mlp.down_proj.weight",
            np.ones((128, 64), np.float32),
            "(128, 64), but config.json implies (64, 128)",
        ),
        ("model.norm.weight", np.ones((1, 64), np.float32), "(1, 64)"),
        (EMBEDDING, np.ones((256, 64), np.int8), "int8"),
        (EMBEDDING, np.ones((256, 64)), "float64"),
        ("model.layers.0.self_attn.q_proj.bias", np.ones(64, np.float32), "no place"),
        ("model.layers.0.self_attn.q_norm.weight", np.ones(16, np.float32), "no place"),
        ("lm_head.bias", np.ones(256, np.float32), "no place"),
        ("model.layers.2.input_layernorm.weight", np.ones(64, np.float32), "no place"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tensor_that_does_not_fit_is_named(tmp_path, name, array, words):
    refused(with_tensors(random_model(), {name: array}).save(tmp_path), name, words)


def test_quantised_tensors_that_do_not_fit(tmp_path):
    plain = random_model()
    model = plain.quantized(4, 32)
    refused(model.save(tmp_path, config=plain.config), "no quantization")
    refused(model.save(tmp_path, config=plain.quantized(8, 32).config), EMBEDDING, "(256, 8)")
    refused(model.save(tmp_path, config=plain.quantized(4, 64).config), "embed_tokens.scales", "(256, 2)")
    refused(model.save(tmp_path, config=plain.quantized(4, 128).config), "groups of 128")
    refused(plain.quantized(4, 32, {"lm_head": {"bits": 2, "group_size": 32}}).save(tmp_path), "lm_head.bits is 2")
    refused(with_tensors(model, {"lm_head.biases": None}).save(tmp_path), "lm_head.biases", "missing")
    refused(model.save(tmp_path), "quantised twice", bits=8)


@pytest.mark.parametrize("shards", [1, 2])
def test_a_damaged_weights_file(tmp_path, shards):
    file = max(random_model().save(tmp_path, shards).glob("*.safetensors"))
    whole = file.read_bytes()
    for size in [3, 100, len(whole) // 2, len(whole) - 1]:
        file.write_bytes(whole[:size])
        refused(tmp_path, file.name, "truncated")
    file.write_text("version 1\noid sha256:0\nsize 1\n")
    refused(tmp_path, file.name, "git lfs pull")
    file.unlink()
    refused(tmp_path, file.name, error=FileNotFoundError)
    file.symlink_to("gone")
    refused(tmp_path, file.name, error=FileNotFoundError)


def test_an_index_cannot_leave_its_folder(tmp_path):
    model = random_model()
    write_safetensors(tmp_path / "outside.safetensors", model.tensors)
    folder = model.save(tmp_path / "model", shards=2)
    for place in ["../outside.safetensors", str(tmp_path / "outside.safetensors"), ""]:
        (folder / INDEX).write_text(json.dumps({"weight_map": dict.fromkeys(model.tensors, place)}))
        refused(folder, INDEX, "within the folder")
    (folder / INDEX).write_text("{}")
    refused(folder, INDEX, "weight_map")


def test_folders_of_other_kinds(tmp_path):
    refused(tmp_path, "config.json", error=FileNotFoundError)
    (tmp_path / "model.gguf").touch()
    refused(tmp_path, "GGUF")
    refused(tmp_path / "model.gguf", "GGUF")
    (tmp_path / "model.gguf").rename(tmp_path / "pytorch_model.bin")
    (tmp_path / "config.json").write_text(json.dumps(random_model().config))
    refused(tmp_path, ".bin", "safetensors")
    refused(tmp_path / "config.json", "folder")
    (random_model().save(tmp_path) / "adapter_config.json").write_text("{}")
    refused(tmp_path, "adapter")


@pytest.mark.parametrize("options", [{"bits": 3}, {"group_size": 48, "bits": 4}, {"dtype": "float64"}], ids=str)
def test_bad_options(tmp_path, options):
    name, value = next(iter(options.items()))
    refused(random_model().save(tmp_path), name, str(value), **options)


def test_a_model_too_large_for_the_device_gives_both_sizes(tmp_path, device):
    # The embedding takes 1.1 TB of a file that is nearly all hole.
    width, vocabulary = 2**16, 2**22
    model = random_model("qwen2", num_hidden_layers=1, **sizes(width, 1, 1, 1, 2, 1))
    model.config["vocab_size"] = vocabulary
    size = 4 * width * vocabulary
    header = json.dumps({EMBEDDING: {"dtype": "F32", "shape": [vocabulary, width], "data_offsets": [0, size]}}).encode()
    shard = min(model.save(tmp_path, shards=len(model.tensors)).glob("*.safetensors"))
    shard.write_bytes(len(header).to_bytes(8, "little") + header)
    os.truncate(shard, 8 + len(header) + size)
    try:
        with pytest.raises(metalloid.OutOfMemoryError) as caught:
            llm.load(tmp_path, device)
    finally:
        shard.unlink()
    assert re.search(rf"too large for {device}: its weights need 1099\.\d+ GB.* has [\d.]+ GB", str(caught.value))
