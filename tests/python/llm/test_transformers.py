"""The decoder against transformers, on folders that transformers wrote and on published models."""

import json

import numpy as np
import pytest
from decoder_checks import QWEN_WINDOW, SCALINGS, check_answer, check_logits, check_model, sizes
from metalloid import llm
from model_folders import FAMILIES, random_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def transformers(torch):
    return pytest.importorskip("transformers")


class Peer:
    """transformers' model of a folder, on the CPU."""

    def __init__(self, transformers, torch, folder, dtype="float32"):
        self.torch = torch
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype)).eval()

    def logits(self, tokens):
        with self.torch.no_grad():
            return self.model(self.torch.tensor([tokens])).logits[0].double().numpy()

    def generate(self, prompt, count):
        tokens = self.torch.tensor([prompt])
        options = {"max_new_tokens": count, "do_sample": False, "repetition_penalty": 1.0}
        return self.model.generate(tokens, attention_mask=tokens * 0 + 1, **options)[0, len(prompt) :].tolist()


@pytest.fixture
def peer_of(transformers, torch):
    return lambda *arguments: Peer(transformers, torch, *arguments)


YARN = SCALINGS["yarn"]
CASES = {family: (family, {}) for family in FAMILIES}
CASES |= {f"{family}-{kind}": (family, {"rope_scaling": SCALINGS[kind]}) for family in FAMILIES for kind in SCALINGS}
CASES |= {
    "llama-biases": ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
    "llama-gelu": ("llama", {"hidden_act": "gelu_pytorch_tanh"}),
    "llama-odd": ("llama", sizes(72, 200, 9, 3, 24)),
    "qwen2-window": ("qwen2", QWEN_WINDOW),
    "qwen2-unused-window": ("qwen2", QWEN_WINDOW | {"use_sliding_window": False}),
    "qwen2-odd": ("qwen2", sizes(40, 100, 5, 5, 8)),
    "qwen3-window": ("qwen3", QWEN_WINDOW | {"attention_bias": True}),
    "qwen3-odd": ("qwen3", sizes(100, 36, 2, 1, 80)),
    "qwen3-yarn-betas": ("qwen3", {"rope_scaling": YARN | {"beta_fast": 8, "beta_slow": 2, "attention_factor": 1.5}}),
    "gemma3-caps": ("gemma3_text", {"final_logit_softcapping": 3.0, "attn_logit_softcapping": 1.0}),
    "gemma3-odd": ("gemma3_text", sizes(72, 136, 4, 1, 256)),
}


@pytest.mark.parametrize("case", CASES)
def test_configs_of_both_versions_give_transformers_logits_and_tokens(tmp_path, device, peer_of, case):
    family, settings = CASES[case]
    reference = random_model(family, **settings)
    prompt = reference.prompt(40)
    peer = peer_of(reference.save(tmp_path / "4"))
    # So the reference of the quick tests is right too.
    np.testing.assert_allclose(reference.logits(prompt), peer.logits(prompt), atol=2e-4)

    peer.model.save_pretrained(tmp_path / "5", max_shard_size="100KB")
    assert "rope_parameters" in json.loads((tmp_path / "5/config.json").read_text())
    tokens = peer.generate(prompt, 24)
    for version in "45":
        model = llm.load(tmp_path / version, device)
        check_model(model, peer, prompt)
        assert model.generate(prompt, 24) == tokens


@pytest.mark.parametrize(
    "scaling",
    [
        YARN | {"truncate": False},
        YARN | {"mscale": 2.0, "mscale_all_dim": 0.5},
        {"type": "yarn", "factor": 2.0},
        YARN | {"factor": None},
    ],
    ids=str,
)
def test_the_rarer_settings_of_yarn(tmp_path, device, peer_of, scaling):
    reference = random_model("qwen3", rope_scaling=scaling)
    check_logits(llm.load(reference.save(tmp_path), device), peer_of(tmp_path), reference.prompt(40))


@pytest.mark.parametrize("family", FAMILIES)
def test_keys_that_are_left_out_have_transformers_defaults(tmp_path, device, transformers, peer_of, family):
    given = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 6}
    config = transformers.AutoConfig.for_model(family, **given)
    transformers.set_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").unlink()
    (tmp_path / "config.json").write_text(json.dumps(given | {"model_type": family}))
    model = llm.load(tmp_path, device)
    check_logits(model, peer_of(tmp_path), list(range(3, 40)))
    assert model.context == config.max_position_embeddings
    assert model.stop_tokens == ([] if config.eos_token_id is None else [config.eos_token_id])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_16_bits_err_no_more_than_in_transformers(tmp_path, device, peer_of, family, dtype):
    reference = random_model(family, dtype=dtype, **sizes(72, 136, 4, 2, 16))
    prompt = reference.prompt(60)
    exact = reference.logits(prompt)
    ours = llm.load(reference.save(tmp_path), device).logits(prompt).numpy()
    theirs = peer_of(tmp_path, dtype).logits(prompt)
    assert np.std(ours - exact) <= np.std(theirs - exact) < 0.1


@pytest.mark.parametrize(("family", "settings"), [("gemma3_text", {}), ("qwen2", QWEN_WINDOW)])
def test_a_prompt_of_several_chunks(tmp_path, device, peer_of, family, settings):
    reference = random_model(family, rope_scaling=SCALINGS["linear"], **settings | {"sliding_window": 300})
    check_model(llm.load(reference.save(tmp_path), device), peer_of(tmp_path), reference.prompt(1100))


@pytest.mark.parametrize("original_names", [True, False])
def test_multimodal_gemma(tmp_path, device, transformers, torch, peer_of, original_names):
    reference = random_model("gemma3_text", rope_scaling=SCALINGS["linear"], final_logit_softcapping=3.0)
    text = peer_of(reference.save(tmp_path / "text")).model
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Gemma3Config(
        text_config=text.config, vision_config=vision | {"image_size": 16, "patch_size": 4}, mm_tokens_per_image=4
    )
    whole = transformers.Gemma3ForConditionalGeneration(config)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.save_pretrained(tmp_path / "whole", save_original_format=original_names)
    check_model(llm.load(tmp_path / "whole", device), peer_of(tmp_path / "whole"), reference.prompt(40))


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen3-0.6B", "google/gemma-3-270m"])
def test_a_published_model(device, transformers, peer_of, published, name):
    folder = published(name)
    text = "A compiler turns a program's text into instructions for a machine. The three main stages of a compiler are"
    prompt = transformers.AutoTokenizer.from_pretrained(folder)(text)["input_ids"]
    peer = peer_of(folder)
    expected, tokens = peer.logits(prompt), peer.generate(prompt, 32)

    model = llm.load(folder, device, dtype="float32")
    np.testing.assert_allclose(model.logits(prompt).numpy(), expected, atol=1e-3)
    assert model.generate(prompt, 32) == tokens

    model = llm.load(folder, device)
    theirs = peer_of(folder, model.dtype.name).logits(prompt)
    assert np.std(model.logits(prompt).numpy() - expected) <= np.std(theirs - expected)
    check_answer(model, peer, prompt, model.generate(prompt, 32))
