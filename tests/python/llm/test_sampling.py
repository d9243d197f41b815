"""The sampler against exact probabilities, on models whose logits are the same chosen ones after any token."""

import metalloid
import metalloid.llm
import model_folders
import numpy as np
import pytest

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
# Not a multiple of anything that the kernels cut a row into.
VOCABULARY = 1501
BINS = 32


@pytest.fixture
def model_with(tmp_path_factory, device):
    """Its layer adds nothing to an embedding of ones, so the head's first column is the logits."""

    def make(logits):
        model = model_folders.random_model("llama", vocab_size=len(logits), rms_norm_eps=1e-12, **SIZES)
        for name, weight in model.tensors.items():
            weight[...] = "norm" in name or "embed" in name
        model.tensors["lm_head.weight"][:, 0] = logits
        return metalloid.llm.load(model.save(tmp_path_factory.mktemp("model")), device=device)

    return make


@pytest.fixture
def logits(rng):
    values = rng.normal(0, 3, VOCABULARY).astype(np.float32)
    values[::7] = -np.inf
    return values


def probabilities(logits, temperature, top_k=0, top_p=1):
    weights = np.exp((logits.astype(np.float64) - logits.max()) / temperature)
    if 0 < top_k < len(logits):
        weights[logits < np.sort(logits)[-top_k]] = 0
    if top_p < 1:
        order = np.argsort(-logits, kind="stable")
        mass_before = np.cumsum(weights[order])[:-1]
        weights[order[1:][mass_before >= top_p * weights.sum()]] = 0
    return weights / weights.sum()


def draw(model, sequences=16, length=250, **settings):
    return np.array(model.generate([[0]] * sequences, length, seed=range(sequences), stop_tokens=[], **settings))


def assert_distributed(tokens, expected):
    """Pearson's test at about 1 in 30,000. Tokens are pooled by their probability, and then by their id."""
    assert expected[tokens].all()
    counts = np.bincount(tokens.ravel(), minlength=len(expected))
    for order in [np.argsort(expected), np.arange(len(expected))]:
        bins = (BINS * (np.cumsum(expected[order]) - expected[order] / 2)).astype(int)
        seen, due = np.bincount(bins, counts[order]), np.bincount(bins, expected[order] * tokens.size)
        seen, due = seen[due > 0], due[due > 0]
        # Wilson and Hilferty's cube root is nearly normal.
        freedom = max(len(due) - 1, 1)
        variance = 2 / (9 * freedom)
        assert (((seen - due) ** 2 / due).sum() / freedom) ** (1 / 3) < 1 - variance + 4 * variance**0.5


SETTINGS = [
    {"temperature": 1},
    {"temperature": 4},
    {"temperature": 0.7, "top_k": 5},
    {"temperature": 3, "top_k": 300},
    {"temperature": 2, "top_p": 0.5},
    {"temperature": 3, "top_p": 0.05},
    {"temperature": 1.5, "top_k": 50, "top_p": 0.8},
    {"temperature": 1, "top_k": 1},
    {"temperature": 1, "top_p": 0},
    {"temperature": 1, "top_k": 2**31 - 1},
    # More than have a finite logit.
    {"temperature": 5, "top_k": VOCABULARY - 1},
    {"temperature": 1e-40},
    {"temperature": 3e38, "top_k": 20, "top_p": 0.513},
]


@pytest.mark.parametrize("has_ties", [False, True])
def test_draws_have_the_exact_probabilities(model_with, logits, has_ties):
    if has_ties:
        logits = np.minimum(np.round(logits), 8)
    model = model_with(logits)
    for settings in SETTINGS:
        assert_distributed(draw(model, **settings), probabilities(logits, **settings))


def test_draws_are_independent_across_positions_and_seeds(model_with):
    logits = np.full(VOCABULARY, -np.inf, np.float32)
    tokens = [0, 1, 256, 257, 1500]
    logits[tokens] = [0.0, -0.0, 0.0, -0.0, 0.0]
    picks = np.searchsorted(tokens, draw(model_with(logits), temperature=1, top_k=2))
    for first, second in [
        (picks[:, ::2], picks[:, 1::2]),
        (picks[::2], picks[1::2]),
        (picks[::2, 1:], picks[1::2, :-1]),
    ]:
        assert_distributed(5 * first + second, np.full(25, 1 / 25))


def test_a_seed_gives_the_same_tokens_alone_and_in_a_batch(model_with, logits):
    model = model_with(logits)
    settings = {"temperature": 2, "top_k": 100, "top_p": 0.9, "stop_tokens": []}
    prompts, limits, seeds = [[1], [2, 3, 4], [1]], [20, 7, 20], [5, 2**64 - 1, 5 + 2**32]
    batch = model.generate(prompts, limits, seed=seeds, **settings)
    for prompt, limit, seed, answer in zip(prompts, limits, seeds, batch, strict=True):
        assert model.generate(prompt, limit, seed=seed, **settings) == answer
    assert batch[0] != batch[2]


def test_the_lowest_of_tied_tokens_is_the_greedy_one(model_with, logits):
    logits[[1500, 1290, 301, 300 + 32]] = 20
    assert model_with(logits).generate([0], 3, stop_tokens=[]) == [301] * 3


@pytest.mark.parametrize("vocabulary", [1, pytest.param(2**20 + 3, marks=pytest.mark.slow)])
def test_any_size_of_vocabulary(model_with, rng, vocabulary):
    logits = rng.normal(-40, 4, vocabulary).astype(np.float32)
    logits[-1] = logits.max() + 0.5
    model = model_with(logits)
    assert model.generate([0], 2, stop_tokens=[]) == [vocabulary - 1] * 2
    settings = {"temperature": 1.5, "top_k": 40, "top_p": 0.9}
    assert_distributed(draw(model, length=25, **settings), probabilities(logits, **settings))


@pytest.mark.parametrize(("where", "value"), [(-1, np.nan), (700, np.inf), (slice(None), -np.inf)])
def test_logits_that_give_no_distribution_are_an_error(model_with, logits, where, value):
    logits[where] = value
    model = model_with(logits)
    for settings in [{}, {"temperature": 1, "top_k": 5, "top_p": 0.5}]:
        with pytest.raises(metalloid.Error, match="logits"):
            model.generate([0], 2, **settings)


def test_both_forms_of_the_kernels_draw_the_same_tokens_and_pass_the_checker(model_with, logits, monkeypatch):
    def draws():
        model = model_with(logits)
        return [draw(model, 2, 3).tolist(), draw(model, 2, 3, temperature=2, top_k=30, top_p=0.3).tolist()]

    expected = draws()
    with metalloid.check(strict=True):
        assert draws() == expected
        monkeypatch.setenv("METALLOID_LLM_GPU_KERNELS", "1")
        assert draws() == expected
