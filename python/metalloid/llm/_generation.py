import operator
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _core
from ._tokenizer import TextStream


@dataclass(frozen=True)
class Statistics:
    """Counts are of all the sequences together. Times are on the device's clock."""

    prompt_tokens: int
    # The part of `prompt_tokens` that the cache had already.
    reused_tokens: int
    generated_tokens: int
    # Up to each sequence's first token, and from there to the latest token.
    prompt_seconds: float
    decode_seconds: float
    # Of the tokens that were not reused.
    prompt_tokens_per_second: float
    # Of the tokens after each sequence's first. Like the other rate, it is 0 until there is something to time.
    tokens_per_second: float


def _rate(tokens: int, seconds: float) -> float:
    return tokens / seconds if seconds > 0 else 0.0


class Generation:
    """An iterator over new ids, or over pieces of text. For a batch it gives `(index, item)`.

    The end of a `with` block cancels what is left.
    """

    def __init__(self, native: _core.Generation, texts: Sequence[TextStream | None], is_batch: bool) -> None:
        self._native = native
        self._texts = texts
        self._is_batch = is_batch
        self._tokens: list[list[int]] = [[] for _ in texts]
        self._ready: deque[tuple[int, int | str]] = deque()
        self._has_started = False
        # It is called once, with whether any token came, unless an exception ends the generation.
        self._on_end: Callable[[bool], None] | None = None

    def __iter__(self) -> "Generation":
        return self

    def __next__(self) -> Any:
        try:
            while not self._ready and self._advance():
                pass
        except BaseException:
            self._abandon()
            raise
        if not self._ready:
            self._end()
            raise StopIteration
        index, item = self._ready.popleft()
        return (index, item) if self._is_batch else item

    def __enter__(self) -> "Generation":
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.cancel()
        else:
            self._abandon()

    def cancel(self, sequence: int | None = None) -> None:
        """Ends every sequence, or one. Any thread may call it."""
        if sequence is None:
            self._native.cancel_all()
        elif 0 <= operator.index(sequence) < len(self._tokens):
            self._native.cancel(operator.index(sequence))
        else:
            raise IndexError(f"sequence is {sequence}, but the generation has {len(self._tokens)}")
        self._end()

    @property
    def tokens(self) -> Any:
        """The new ids so far, with any stop token. For a batch, a list of those."""
        return self._one_or_all([list(tokens) for tokens in self._tokens])

    @property
    def finish(self) -> Any:
        """Why it ended: "stop_token", "max_tokens", "context" or "cancelled"; or None. For a batch, a list."""
        return self._one_or_all([self._native.finish(index) for index in range(len(self._tokens))])

    @property
    def statistics(self) -> Statistics:
        prompt, reused, generated, prompt_seconds, decode_seconds = self._native.statistics()
        decoded = generated - sum(1 for tokens in self._tokens if tokens)
        rates = _rate(prompt - reused, prompt_seconds), _rate(decoded, decode_seconds)
        return Statistics(prompt, reused, generated, prompt_seconds, decode_seconds, *rates)

    def _result(self) -> Any:
        """Runs to the end, and gives the whole of each answer."""
        with self:
            for _ in self:
                pass
        answers = zip(self._tokens, self._texts, strict=True)
        return self._one_or_all([tokens if text is None else text.whole() for tokens, text in answers])

    def _one_or_all(self, values: list[Any]) -> Any:
        return values if self._is_batch else values[0]

    def _advance(self) -> bool:
        """Waits for a token, which may complete no text. It is false once there are no more."""
        output = self._native.next(not self._has_started)
        self._has_started = True
        if output is None:
            # A sequence that was cancelled can have text left over.
            rests = [text.flush() if text else "" for text in self._texts]
            self._ready.extend((index, rest) for index, rest in enumerate(rests) if rest)
            return False
        index, token = output
        self._tokens[index].append(token)
        text = self._texts[index]
        if text is None:
            self._ready.append(output)
            return True
        finish = self._native.finish(index)
        piece = "" if finish == "stop_token" else text.add(token)
        if finish is not None:
            piece += text.flush()
        if piece:
            self._ready.append((index, piece))
        return True

    def _end(self) -> None:
        on_end, self._on_end = self._on_end, None
        if on_end is not None:
            on_end(any(self._tokens))

    def _abandon(self) -> None:
        self._on_end = None
        self._native.cancel_all()
