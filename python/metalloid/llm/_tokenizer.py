"""Text to ids and back. `tokenizers` and `jinja2` are imported only when there is text."""

import json
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._template import ChatTemplate

_BYTE_TOKEN = re.compile(r"<0x[0-9A-Fa-f]{2}>")
_TOKEN_SETTINGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def as_list(value: Any) -> Any:
    """An array of any library becomes lists, or a number. Anything else stays as it is."""
    return value.tolist() if hasattr(value, "tolist") else value


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Blames the file for whatever its contents make go wrong. `tokenizers` raises a bare Exception."""
    try:
        yield
    except (OSError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise ValueError(f"{path} cannot be read: {error}") from None


def _read_text(path: Path) -> str:
    with _reading(path):
        return path.read_text(encoding="utf-8-sig")


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON object, which is empty if there is no such file."""
    if not path.exists():
        return {}
    with _reading(path):
        settings = json.loads(path.read_bytes())
        if not isinstance(settings, dict):
            raise ValueError("it is not a JSON object")
    return settings


def _named_tokens(settings: dict[str, Any]) -> dict[str, str]:
    """`bos_token` and its like, each of which is a string or an object."""
    extra = settings.get("extra_special_tokens")
    named = {name: value for name, value in settings.items() if name.endswith("_token")}
    named.update(extra if isinstance(extra, dict) else {})
    texts = {name: value.get("content") if isinstance(value, dict) else value for name, value in named.items()}
    return {name: text for name, text in texts.items() if isinstance(text, str)}


class Tokenizer:
    """A folder's tokenizer.json, with its special tokens and its chat template."""

    def __init__(self, folder: str | Path) -> None:
        self._folder = Path(folder)
        path = self._folder / "tokenizer.json"
        if not path.exists():
            raise ValueError(f"{folder} has no tokenizer.json, so its model takes token ids and not text")
        import tokenizers

        text = _read_text(path)
        with _reading(path):
            self._tokenizer = tokenizers.Tokenizer.from_str(text)
        # A tokenizer that was saved after training can still have these on, and would cut a prompt short.
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

        path = self._folder / "tokenizer_config.json"
        self._settings = read_settings(path)
        self._named = _named_tokens(read_settings(self._folder / "special_tokens_map.json") | self._settings)
        with _reading(path):
            self._add_listed_tokens()
        added = self._tokenizer.get_added_tokens_decoder()
        self._special = {token for token, details in added.items() if details.special}
        end = self._named.get("eos_token")
        self._end_token: int | None = None if end is None else self._tokenizer.token_to_id(end)
        self._templates: dict[str, ChatTemplate] = {}

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """The ids of a text, after the first token that the model expects, if it has one."""
        if not isinstance(text, str):
            raise TypeError(f"text must be a str, not {type(text).__name__}")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"the text is not valid Unicode at character {error.start}") from None
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, tokens: Any, skip_special_tokens: bool = True) -> str:
        """The text of some ids. Those that the tokenizer lacks, which pad a model's vocabulary, have none."""
        ids = [operator.index(token) for token in as_list(tokens)]
        for token in ids:
            if not 0 <= token < 2**31:
                raise ValueError(f"the token {token} is out of range")
        return str(self._tokenizer.decode(ids, skip_special_tokens=skip_special_tokens))

    def apply_chat_template(
        self, messages: Sequence[Mapping[str, Any]], add_generation_prompt: bool = True, **variables: Any
    ) -> list[int]:
        """The ids of messages that each have a "role" and a "content", and then of the start of the reply."""
        if not isinstance(messages, list | tuple) or not all(isinstance(message, Mapping) for message in messages):
            raise TypeError("messages must be a list of dicts, each with a 'role' and a 'content'")
        given = {"messages": messages, "add_generation_prompt": add_generation_prompt}
        text = self._template(variables).render(self._named | {"tools": None, "documents": None} | given | variables)
        # The template writes the first token itself.
        return self.encode(text, add_special_tokens=False)

    def _add_listed_tokens(self) -> None:
        """tokenizer_config.json can list tokens that tokenizer.json does not keep whole."""
        from tokenizers import AddedToken

        known = {token.content for token in self._tokenizer.get_added_tokens_decoder().values()}
        listed = self._settings.get("added_tokens_decoder") or {}
        for number in sorted(listed, key=int):
            details = listed[number]
            if details["content"] not in known:
                settings = {name: details[name] for name in _TOKEN_SETTINGS if name in details}
                self._tokenizer.add_tokens([AddedToken(details["content"], **settings)])
                known.add(details["content"])
        in_vocabulary = [text for text in self._named.values() if self._tokenizer.token_to_id(text) is not None]
        self._tokenizer.add_special_tokens([text for text in in_vocabulary if text not in known])

    def _template(self, variables: Mapping[str, Any]) -> "ChatTemplate":
        """A model can have one template for calls with tools, and a default."""
        if not self._templates:
            from ._template import ChatTemplate

            self._templates = {name: ChatTemplate(*source) for name, source in self._template_sources().items()}
        name = "tool_use" if variables.get("tools") is not None and "tool_use" in self._templates else "default"
        if not self._templates:
            raise ValueError(f"{self._folder} has no chat template: its model can continue a text, but not chat")
        if name not in self._templates:
            raise ValueError(f"{self._folder} has no default chat template, only {', '.join(self._templates)}")
        return self._templates[name]

    def _template_sources(self) -> dict[str, tuple[str, Path]]:
        """By name, the text of each template and the file that it is in."""
        files = {path.stem: path for path in sorted(self._folder.glob("additional_chat_templates/*.jinja"))}
        if (path := self._folder / "chat_template.jinja").exists():
            files["default"] = path
        if files:
            return {name: (_read_text(path), path) for name, path in files.items()}

        path = self._folder / "tokenizer_config.json"
        found = self._settings.get("chat_template")
        if not found:
            path = self._folder / "chat_template.json"
            found = read_settings(path).get("chat_template") or {}
        with _reading(path):
            if isinstance(found, list):
                found = {each["name"]: each["template"] for each in found}
            named = found if isinstance(found, dict) else {"default": found}
            if not all(isinstance(text, str) for text in named.values()):
                raise ValueError("its chat_template is not a string, or a list of named ones")
        return {name: (text, path) for name, text in named.items()}

    def _has_text(self, token: int) -> bool:
        return token not in self._special and self._tokenizer.id_to_token(token) is not None

    def _is_byte(self, token: int) -> bool:
        return _BYTE_TOKEN.fullmatch(self._tokenizer.id_to_token(token) or "") is not None


class TextStream:
    """Decodes ids one at a time, into pieces that join to the decoded whole."""

    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int] = ()) -> None:
        self._tokenizer = tokenizer
        self._tokens: list[int] = []
        self._waiting: list[int] = []
        # Some tokenizers drop the space that a text starts with, so ids are decoded behind an earlier one.
        earlier = (token for token in reversed(prompt) if tokenizer._has_text(token) and not tokenizer._is_byte(token))
        self._before_all = self._before = next(([token] for token in earlier), [])

    def add(self, token: int) -> str:
        """The text that this token completes."""
        if not self._tokenizer._has_text(token):
            return ""
        self._tokens.append(token)
        self._waiting.append(token)
        # A run of byte tokens is decoded as one: a bad byte at its end spoils its start.
        if self._tokenizer._is_byte(token):
            return ""
        text = self._decode(self._before, self._waiting)
        return "" if text.endswith("\ufffd") else self._take(text)

    def flush(self) -> str:
        return self._take(self._decode(self._before, self._waiting))

    def whole(self) -> str:
        return self._decode(self._before_all, self._tokens)

    def _decode(self, before: list[int], tokens: list[int]) -> str:
        return self._tokenizer.decode(before + tokens)[len(self._tokenizer.decode(before)) :]

    def _take(self, text: str) -> str:
        self._before = self._waiting[-1:] or self._before
        self._waiting = []
        return text
