"""Batches, caches, limits, cancelling and threads give the tokens of one plain run."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from decoder_checks import check_answer, wander
from metalloid import llm
from model_folders import random_model

pytestmark = pytest.mark.usefixtures("either_kernels")
slow = pytest.mark.slow
# One of its layers slides, with a window of 8.
REFERENCE = random_model("gemma3_text")


@pytest.fixture
def model(tmp_path, device):
    return llm.load(REFERENCE.save(tmp_path), device)


def check(model, prompt, count, **options):
    answer = wander(model, prompt, count, **options)
    assert len(answer) == count
    check_answer(model, REFERENCE, prompt, answer, top_k=2)
    return answer


def reused_in(model, prompt, count, cache):
    """Generates with the cache, which must change nothing."""
    stream = model.stream(prompt, count, temperature=100, top_k=2, seed=1, cache=cache)
    answer = list(stream)
    assert answer == wander(model, prompt, count)
    return answer, stream.statistics.reused_tokens


@pytest.mark.parametrize(
    "lengths",
    [[1, 30, 7], pytest.param([300, 2, 600, 64, 65], marks=slow), pytest.param(range(1, 21), marks=slow)],
    ids=str,
)
def test_a_batch_equals_single_runs(model, lengths):
    prompts = [REFERENCE.prompt(length) for length in lengths]
    limits = [5 + (11 * i) % 23 for i in range(len(prompts))]
    assert wander(model, prompts, limits) == [check(model, *each) for each in zip(prompts, limits, strict=True)]


@slow
def test_a_long_answer_wraps_the_window_many_times(model):
    check(model, REFERENCE.prompt(2), 1100)


@slow
def test_a_cache_grows_during_an_answer(tmp_path, device):
    reference = random_model(num_hidden_layers=1, num_attention_heads=1, num_key_value_heads=1, head_dim=32)
    model, prompt = llm.load(reference.save(tmp_path), device), reference.prompt(2)
    check_answer(model, reference, prompt, wander(model, prompt, 2200), top_k=2)


def test_a_stop_token_ends_only_its_sequence(model):
    prompts = [REFERENCE.prompt(4), REFERENCE.prompt(9)]
    whole = model.generate(prompts, 20)
    stop = next(token for token in whole[0] if token not in whole[1])
    stream = model.stream(prompts, 20, stop_tokens=[stop])
    list(stream)
    assert stream.tokens == [whole[0][: whole[0].index(stop) + 1], whole[1]]
    assert stream.finish == ["stop_token", "max_tokens"]


def test_a_cache_is_reused_between_turns(model):
    cache, history = llm.Cache(), []
    for length in [5, 1, 40, 3]:
        known = max(len(history) - 1, 0)
        history += REFERENCE.prompt(length)
        answer, reused = reused_in(model, history, 12, cache)
        assert reused >= known
        history += answer


@pytest.mark.parametrize("length", [40, pytest.param(400, marks=slow)])
def test_a_cache_is_rolled_back(model, length):
    cache, prompt = llm.Cache(), REFERENCE.prompt(length)
    for kept in [length, length, length - 3, length // 2, 1, 0]:
        reused_in(model, prompt, 10, cache)
        assert reused_in(model, [*prompt[:kept], 7, 7], 10, cache)[1] <= kept + 2
    reused_in(model, prompt[:9], 10, cache)


@pytest.mark.parametrize("rounds", [12, pytest.param(50, marks=slow)])
def test_a_cache_survives_any_history(model, rng, rounds):
    cache, histories = llm.Cache(), [[] for _ in range(3)]
    for turn in range(rounds):
        batch = int(rng.integers(1, 4))
        for i in range(batch):
            dropped, added = rng.choice([0, 0, 2, 12, 70, 400]), rng.choice([1, 3, 20, 2 * rounds])
            histories[i] = histories[i][: max(len(histories[i]) - dropped, 0)] + REFERENCE.prompt(added, seed=turn)
        with model.stream(histories[:batch], 12, temperature=100, top_k=2, seed=turn, cache=cache) as stream:
            for _ in zip(range(rng.choice([0, 5, 100, 100])), stream, strict=False):
                pass
        for history, answer in zip(histories, stream.tokens, strict=False):
            if answer:
                check_answer(model, REFERENCE, history, answer, top_k=2)
            history.extend(answer)


def test_a_cache_of_another_model_is_not_trusted(tmp_path, model, device):
    other = llm.load(random_model("gemma3_text", seed=1).save(tmp_path / "other"), device)
    cache, prompt = llm.Cache(), REFERENCE.prompt(20)
    other.generate(prompt, 4, cache=cache)
    assert reused_in(model, prompt, 12, cache)[1] == 0


def test_the_context_ends_an_answer_and_refuses_a_longer_prompt(tmp_path, device):
    model = llm.load(REFERENCE.save(tmp_path, config=REFERENCE.config | {"max_position_embeddings": 30}), device)
    prompts = [REFERENCE.prompt(length) for length in (29, 10, 25)]
    stream = model.stream(prompts, 100)
    list(stream)
    assert stream.tokens == [REFERENCE.generate(prompt, 30 - len(prompt)) for prompt in prompts]
    assert stream.finish == ["context"] * 3
    assert model.logits(REFERENCE.prompt(30)).shape == (30, 256)
    for call in [model.generate, model.logits]:
        with pytest.raises(ValueError, match=r"31.*context.*30|31.*30.*context"):
            call(REFERENCE.prompt(31))


@pytest.mark.parametrize("token", [-1, 256])
def test_a_token_out_of_range_is_named(model, token):
    for call in [model.generate, model.logits]:
        with pytest.raises(ValueError, match=str(token)):
            call([1, token, 2])


def test_cancelling_one_sequence_leaves_the_other(model):
    prompts = [REFERENCE.prompt(6), REFERENCE.prompt(13)]
    whole = model.generate(prompts, 30)
    stream = model.stream(prompts, 30)
    for _ in stream:
        if len(stream.tokens[0]) == 3:
            stream.cancel(0)
    assert stream.tokens == [whole[0][:3], whole[1]]
    assert stream.finish == ["cancelled", "max_tokens"]


def test_interleaved_generations_do_not_disturb_each_other(model):
    prompts = [REFERENCE.prompt(6), REFERENCE.prompt(13)]
    pairs = list(zip(*(model.stream(prompt, 20) for prompt in prompts), strict=True))
    assert np.transpose(pairs).tolist() == [REFERENCE.generate(prompt, 20) for prompt in prompts]


def test_threads_share_a_model(model):
    prompts = [REFERENCE.prompt(length) for length in range(1, 25, 2)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda prompt: wander(model, prompt, 20), prompts))
    assert answers == [wander(model, prompt, 20) for prompt in prompts]
