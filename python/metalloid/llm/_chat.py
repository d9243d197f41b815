from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._core import Cache
from ._generation import Generation
from ._tokenizer import TextStream

if TYPE_CHECKING:
    from ._model import Model

# With no limit, a small model that repeats itself would fill the context, and so end the conversation.
MAX_REPLY_TOKENS = 1024


@dataclass(frozen=True)
class Turn:
    """A prompt that is already ids, and whose answer is text."""

    tokens: list[int]
    reply: TextStream


def _message(role: str, content: str, argument: str) -> dict[str, Any]:
    if not isinstance(content, str):
        raise TypeError(f"{argument} must be a str, not {type(content).__name__}")
    return {"role": role, "content": content}


class Chat:
    """A conversation, from `Model.chat`. Each turn reads only the tokens that `cache` does not hold.

    `messages` may be edited between turns. A message and its reply are added together, when the reply ends or is
    cancelled, so a turn that raises an exception changes nothing and can be tried again.
    """

    def __init__(self, model: "Model", system: str | None, variables: dict[str, Any]) -> None:
        self._model = model
        self._variables = variables
        self.messages = [] if system is None else [_message("system", system, "system")]
        self.cache = Cache()
        self._generation: Generation | None = None
        # A model that cannot chat is refused before the first message is written.
        model.tokenizer._template(variables)

    def send(self, text: str, max_tokens: int | None = MAX_REPLY_TOKENS, **options: Any) -> str:
        """The reply. The options are those of `Model.generate`."""
        reply: str = self.stream(text, max_tokens, **options)._result()
        return reply

    def stream(self, text: str, max_tokens: int | None = MAX_REPLY_TOKENS, **options: Any) -> Generation:
        """Like `send`, but gives the reply in pieces. It cancels the last reply, if that was left unfinished."""
        model = self._model
        message = _message("user", text, "text")
        if self._generation is not None:
            self._generation.cancel()
        history = list(self.messages)
        tokens = model.tokenizer.apply_chat_template([*history, message], **self._variables)
        turn = Turn(tokens, TextStream(model.tokenizer))
        generation = model.stream(turn, max_tokens, cache=self.cache, **options)

        def keep(has_tokens: bool) -> None:
            # A reply does not belong to a history that has been edited since.
            if has_tokens and self.messages == history:
                self.messages += [message, {"role": "assistant", "content": turn.reply.whole()}]

        generation._on_end = keep
        self._generation = generation
        return generation
