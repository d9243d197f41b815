"""Compares the decoder with a reference: an object whose `logits(tokens)` gives a NumPy array."""

import numpy as np

# The largest error of a logit, and the root of the mean square, for logits with a deviation of about 2.
TOLERANCES = {"float32": (5e-4, 5e-5), "float16": (0.04, 0.006), "bfloat16": (0.3, 0.05)}

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
SCALINGS = {
    "linear": {"rope_type": "linear", "factor": 8.0},
    "llama3": LLAMA3 | {"original_max_position_embeddings": 64},
    "yarn": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024},
}
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}


def sizes(hidden, mlp, heads, key_heads, head, vocabulary=1001):
    keys = ["hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "head_dim", "vocab_size"]
    return dict(zip(keys, [hidden, mlp, heads, key_heads, head, vocabulary], strict=True))


def check_logits(model, reference, tokens):
    found = model.logits(tokens).numpy()
    expected = reference.logits(tokens)
    assert found.shape == expected.shape and found.dtype == np.float32
    largest, typical = TOLERANCES[model.dtype.name]
    assert np.abs(found - expected).max() <= largest
    assert np.sqrt(np.mean((found - expected) ** 2)) <= typical


def check_answer(model, reference, prompt, answer, top_k=1):
    """Each token is among the reference's `top_k` likeliest after those before it, unless rounding could decide."""
    logits = reference.logits([*prompt, *answer[:-1]])[len(prompt) - 1 :]
    shortfall = np.sort(logits)[:, -top_k] - logits[np.arange(len(answer)), answer]
    assert shortfall.max() <= TOLERANCES[model.dtype.name][0], f"token {shortfall.argmax()} of the answer"


def wander(model, prompt, count, **options):
    """Greedy tokens of a random model soon repeat, and then show little. These are one of the two likeliest."""
    return model.generate(prompt, count, temperature=100, top_k=2, seed=1, stop_tokens=[], **options)


def check_model(model, reference, prompt, count=24):
    """Prefill, through the logits, and then the steps of decoding, through their tokens."""
    check_logits(model, reference, prompt)
    greedy = model.generate(prompt, count, stop_tokens=[])
    wandering = wander(model, prompt, count)
    assert len(greedy) == len(wandering) == count
    check_answer(model, reference, prompt, greedy)
    check_answer(model, reference, prompt, wandering, top_k=2)
