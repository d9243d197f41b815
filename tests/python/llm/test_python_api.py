"""The Python package's decoder on ids: the forms of its arguments and results, cancelling and Ctrl-C."""

import signal
import threading

import metalloid
import model_folders
import numpy as np
import pytest

REFERENCE = model_folders.random_model(max_position_embeddings=1 << 20)
PROMPT, OTHER = REFERENCE.prompt(9), REFERENCE.prompt(4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return REFERENCE.save(tmp_path_factory.mktemp("ids"))


@pytest.fixture
def model(folder, device):
    return metalloid.llm.load(folder, device)


def test_ids_of_any_kind(model):
    expected = REFERENCE.generate(PROMPT, 5)
    for prompt in (
        PROMPT,
        tuple(PROMPT),
        np.array(PROMPT),
        list(np.uint8(PROMPT)),
        metalloid.tensor(PROMPT, model.device),
    ):
        assert model.generate(prompt, max_tokens=5) == expected
    assert model.generate(np.array([PROMPT]), 5) == [expected]
    assert model.generate([np.array(PROMPT), OTHER], [5, 2]) == [expected, REFERENCE.generate(OTHER, 2)]
    assert model.generate(PROMPT, 0) == []
    for stop in (expected[2], [expected[2]], {expected[2]}, np.array([expected[2]])):
        assert model.generate(PROMPT, 5, stop_tokens=stop) == expected[: expected.index(expected[2]) + 1]
    np.testing.assert_allclose(model.logits(np.array(PROMPT)), REFERENCE.logits(PROMPT), atol=1e-3)


def test_seeds(model):
    def draw(prompt, seed):
        return model.generate(prompt, 20, temperature=3, seed=seed)

    assert draw(PROMPT, None) != draw(PROMPT, None)
    assert draw([PROMPT, PROMPT], [1, 2**64 - 1]) == [draw(PROMPT, 1), draw(PROMPT, 2**64 - 1)]


@pytest.mark.parametrize(
    ("prompt", "options", "error", "message"),
    [
        ([1, 2.5], {}, TypeError, r"prompt\[1\] must be an int"),
        ([1, 2**32], {}, ValueError, "4294967296"),
        ([1, 256], {}, ValueError, "256"),
        (7, {}, TypeError, "prompt must be"),
        (None, {}, TypeError, "prompt must be"),
        (b"ab", {}, TypeError, "prompt must be"),
        ([], {}, ValueError, "prompt"),
        ("text", {}, ValueError, "has no tokenizer.json"),
        ([1], {"max_tokens": -1}, ValueError, "max_tokens"),
        ([[1], [2]], {"max_tokens": [1]}, ValueError, "max_tokens has 1 values"),
        ([1], {"temperature": "hot"}, TypeError, "temperature"),
        ([1], {"seed": -1}, ValueError, "seed"),
        ([1], {"stop_tokens": ["."]}, TypeError, r"stop_tokens\[0\]"),
        ([1], {"cache": True}, TypeError, "cache"),
    ],
)
def test_mistakes_are_named(folder, prompt, options, error, message):
    with pytest.raises(error, match=message):
        metalloid.llm.load(folder, "cpu").generate(prompt, **options)


def test_a_stream_of_a_batch(model):
    generation = model.stream([PROMPT, OTHER], 6)
    assert generation.finish == [None, None]
    seen = [[], []]
    for index, token in generation:
        seen[index].append(token)
        if len(seen[0]) == 2:
            generation.cancel(0)
    assert seen == generation.tokens == [REFERENCE.generate(PROMPT, 2), REFERENCE.generate(OTHER, 6)]
    assert generation.finish == ["cancelled", "max_tokens"]
    counts = generation.statistics
    assert (counts.prompt_tokens, counts.reused_tokens, counts.generated_tokens) == (13, 0, 8)
    assert counts.tokens_per_second == 6 / counts.decode_seconds
    with pytest.raises(IndexError, match="sequence is 2"):
        generation.cancel(2)


def test_leaving_a_block_frees_the_cache(model):
    cache = metalloid.llm.Cache()
    with model.stream(PROMPT, 1000, cache=cache) as generation:
        next(generation)
    assert (generation.finish, list(generation)) == ("cancelled", [])
    assert cache.nbytes > 0
    assert model.generate(PROMPT, 5, cache=cache) == REFERENCE.generate(PROMPT, 5)


@pytest.mark.parametrize(("length", "max_tokens"), [(900_000, 1), (1, 900_000)], ids=["prompt", "answer"])
def test_ctrl_c(model, length, max_tokens):
    cache = metalloid.llm.Cache()
    generation = model.stream([1] * length, max_tokens, cache=cache)
    # The timer's thread can run only if waiting releases the GIL.
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), generation:
            timer.start()
            list(generation)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, handler)
    assert generation.finish == "cancelled"
    assert model.generate(PROMPT, 5, cache=cache) == REFERENCE.generate(PROMPT, 5)


def test_ids_need_no_other_package(folder, python):
    script = f"""import sys, metalloid
print(metalloid.llm.load({str(folder)!r}, "cpu").generate({PROMPT}, max_tokens=3))
print([name for name in ("tokenizers", "jinja2", "huggingface_hub") if name in sys.modules])"""
    assert python("-c", script) == f"{REFERENCE.generate(PROMPT, 3)}\n[]\n"


def test_python_exits_while_a_daemon_thread_generates(folder, python):
    script = f"""import threading, metalloid
generation = metalloid.llm.load({str(folder)!r}, "cpu").stream([1], None)
next(generation)
threading.Thread(target=list, args=[generation], daemon=True).start()
while len(generation.tokens) < 10: pass"""
    assert python("-c", script) == ""
