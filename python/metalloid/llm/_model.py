import functools
import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import _core
from .._dtypes import DType
from ._chat import Chat, Turn
from ._generation import Generation
from ._hub import find_folder
from ._tokenizer import TextStream, Tokenizer, as_list


def _is_batch(prompt: Any) -> bool:
    if isinstance(prompt, str | bytes) or not isinstance(prompt, Sequence) or not prompt:
        return False
    return isinstance(as_list(prompt[0]), Sequence)


def _for_each(value: Any, count: int, name: str) -> Sequence[Any]:
    """An option that is given once for a batch, or for each of its prompts."""
    value = as_list(value)
    if not isinstance(value, list | tuple | range):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values, but must be one value or have {count}, one for each prompt")
    return value


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Weights on a device, from `load`. Any number of threads may generate with one model at once."""

    _native: _core.Decoder
    folder: Path
    device: _core.Device
    architecture: str
    dtype: DType
    # The fewest that any matrix has, or None if none is quantised.
    bits: int | None
    vocabulary: int
    # The most tokens in a prompt and its answer together.
    context: int
    _stop_tokens: list[int]
    weight_bytes: int

    @property
    def stop_tokens(self) -> list[int]:
        return list(self._stop_tokens)

    def __repr__(self) -> str:
        weights = f"{self.bits} bits" if self.bits else self.dtype.name
        return f"<metalloid.llm.Model: {self.architecture}, {weights}, on {self.device.id}>"

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """It is read when it is first needed. A folder with no tokenizer.json raises ValueError."""
        return Tokenizer(self.folder)

    def generate(
        self,
        prompt: Any,
        max_tokens: int | Sequence[int] | None = 256,
        *,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | Sequence[int] | None = None,
        stop_tokens: Sequence[int] | None = None,
        cache: _core.Cache | None = None,
    ) -> Any:
        """Continues ids with a list of new ids, or a str with a str. A list of prompts gives a list of answers.

        A prompt may also be a list of messages, for the chat template. A `max_tokens` of None is no limit.
        At a `temperature` of 0 it takes the likeliest token. Otherwise it draws from the `top_k` likeliest, and of
        those from the fewest that have `top_p` of the probability. Without a `seed`, each call draws differently.
        One of `stop_tokens`, by default the model's, is the last id of an answer; it is left out of text.
        """
        sampling: dict[str, Any] = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
        return self.stream(prompt, max_tokens, stop_tokens=stop_tokens, cache=cache, **sampling)._result()

    def stream(
        self,
        prompt: Any,
        max_tokens: int | Sequence[int] | None = 256,
        *,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | Sequence[int] | None = None,
        stop_tokens: Sequence[int] | None = None,
        cache: _core.Cache | None = None,
    ) -> Generation:
        """Like `generate`, but gives the ids or the text as they come."""
        prompt = as_list(prompt)
        is_batch = _is_batch(prompt)
        prompts = prompt if is_batch else [prompt]
        limits = _for_each(max_tokens, len(prompts), "max_tokens")
        seeds = _for_each(seed, len(prompts), "seed")
        requests = []
        texts: list[TextStream | None] = []
        for each, limit, its_seed in zip(prompts, limits, seeds, strict=True):
            tokens, text = self._read_prompt(each)
            default_stops = self.stop_tokens if text is None else self._text_stop_tokens()
            texts.append(text)
            requests.append(
                {
                    "prompt": tokens,
                    "max_tokens": self.context if limit is None else limit,
                    "temperature": temperature,
                    "top_k": 0 if top_k is None else top_k,
                    "top_p": 1 if top_p is None else top_p,
                    "seed": random.SystemRandom().getrandbits(64) if its_seed is None else its_seed,
                    "stop_tokens": default_stops if stop_tokens is None else _token_list(stop_tokens),
                }
            )
        return Generation(self._native.start(requests, cache), texts, is_batch)

    def logits(self, prompt: Any) -> _core.Tensor:
        """float32 of shape (tokens, vocabulary), on the model's device. Row `i` scores what follows token `i`."""
        return self._native.logits(self._read_prompt(prompt)[0])

    def chat(self, system: str | None = None, **variables: Any) -> Chat:
        """Starts a conversation. `variables`, such as `enable_thinking`, go to the chat template."""
        return Chat(self, system, variables)

    def _read_prompt(self, prompt: Any) -> tuple[Any, TextStream | None]:
        """Its ids, and what turns the answer into text if the prompt is text."""
        if isinstance(prompt, Turn):
            return prompt.tokens, prompt.reply
        if isinstance(prompt, list | tuple) and prompt and isinstance(prompt[0], Mapping):
            return self.tokenizer.apply_chat_template(prompt), TextStream(self.tokenizer)
        if not isinstance(prompt, str):
            return as_list(prompt), None
        tokens = self.tokenizer.encode(prompt)
        return tokens, TextStream(self.tokenizer, tokens)

    def _text_stop_tokens(self) -> list[int]:
        end = self.tokenizer._end_token
        return self.stop_tokens if end is None or end >= self.vocabulary else [*self.stop_tokens, end]


def _token_list(tokens: Any) -> Any:
    """Stop tokens may be one id or a set, as well as a list."""
    tokens = as_list(tokens)
    if isinstance(tokens, int):
        return [tokens]
    return list(tokens) if isinstance(tokens, set | frozenset) else tokens


def load(
    name_or_folder: str | os.PathLike[str],
    device: Any = None,
    dtype: Any = None,
    bits: int | None = None,
    group_size: int = 64,
    *,
    revision: str | None = None,
) -> Model:
    """Loads a Hugging Face folder, or the model of that name, which is downloaded if need be.

    `device` is the best one by default, and `dtype` that of the weights. `bits`, 4 or 8, quantises them as they load,
    in groups of `group_size`. `revision` is a name's branch, tag or commit.
    """
    options = {"device": device, "dtype": dtype, "bits": bits, "group_size": group_size}
    folder = find_folder(name_or_folder, revision, lambda folder: _core.Decoder.load(folder, options))
    native = _core.Decoder.load(folder, options)
    info = native.describe()
    return Model(native, folder.absolute(), _stop_tokens=info.pop("stop_tokens"), bits=info.pop("bits") or None, **info)
