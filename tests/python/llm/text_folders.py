"""Tiny models with tokenizers of the two kinds that real ones have."""

import json

import model_folders
import numpy as np
import pytest

tokenizers = pytest.importorskip("tokenizers")

# It is more than either tokenizer has, as in Qwen.
VOCABULARY = 320
SPECIAL = ["<s>", "</s>", "<turn>"]
BEGIN, END, TURN = range(3)
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}<turn>{{ message.role }}: {{ message.content }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}<turn>{{ opening }}{% endif %}"
)


def numbered(pieces):
    return {piece: index for index, piece in enumerate(dict.fromkeys([*SPECIAL, *pieces]))}


def finished(tokenizer):
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", BEGIN)])
    return tokenizer


def byte_level():
    """As in Qwen and Llama 3. One of its tokens ends a character and starts another."""
    merges = [("Ġ", "a"), ("t", "h"), ("th", "e"), ("©", "Ã")]
    pieces = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()) + ["".join(pair) for pair in merges]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(numbered(pieces), merges))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    return finished(tokenizer)


def byte_fallback():
    """As in Llama 2: a text gains a first space, which decoding drops."""
    merges = [("▁", letter) for letter in "abcdefgh"]
    pieces = (
        [f"<0x{byte:02X}>" for byte in range(256)] + list("▁abcdefghijklmnopqrstuvwxyz") + ["".join(m) for m in merges]
    )
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(numbered(pieces), merges, byte_fallback=True))
    normalizers, decoders = tokenizers.normalizers, tokenizers.decoders
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    tokenizer.decoder = decoders.Sequence(steps)
    return finished(tokenizer)


def save_tokenizer(folder, tokenizer=None, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (tokenizer or byte_level()).save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATE} | settings
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def random_model(**settings):
    return model_folders.random_model(vocab_size=VOCABULARY, **settings)


def save_speaker(folder, text, tokenizer=None, repeats=False, **settings):
    """A model that answers with `text` and the tokenizer's last token, or repeats it for ever. Returns its ids.

    Its layers add nothing, so each token follows from the one before: `text` must not have a token twice.
    """
    tokenizer = tokenizer or byte_level()
    script = tokenizer.encode(text, add_special_tokens=False).ids
    assert len(set(script)) == len(script)
    following = [*script, script[0] if repeats else END]
    model = random_model(**settings)
    for name, array in model.tensors.items():
        array[:] = "norm" in name
    places = np.zeros(VOCABULARY, int)
    places[script] = np.arange(1, len(following))
    model.tensors["model.embed_tokens.weight"][np.arange(VOCABULARY), places] = 1
    model.tensors["lm_head.weight"][following, np.arange(len(following))] = 10
    save_tokenizer(model.save(folder), tokenizer)
    return script
