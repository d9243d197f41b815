"""The verbs `generate` and `chat`. Answers go to standard output, and all else to standard error."""

import argparse
import contextlib
import dataclasses
import json
import os
import re
import signal
import sys
from collections.abc import Iterator
from typing import Any

from .._core import Device
from .._errors import Error
from ._chat import Chat
from ._flags import UsageError, parse, read_ids
from ._generation import Generation
from ._model import Model, load

_FAILURE = 1
_WRONG_USAGE = 2
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_EARLY_ENDS = {"max_tokens": "stopped at --max-tokens", "context": "the context is full", "cancelled": "stopped"}


def _printable(text: str) -> str:
    """Neither a model nor its files may command the terminal."""
    return _CONTROL_CHARACTER.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def _write(text: str) -> None:
    # With no buffer, nothing is left to fail again when Python exits.
    data = _printable(text).encode(sys.stdout.encoding, "backslashreplace")
    try:
        while data:
            data = data[os.write(sys.stdout.fileno(), data) :]
    except OSError as error:
        raise OSError(error.errno, f"cannot print the result: {error.strerror}") from None


def _note(text: str) -> None:
    if sys.stderr is not None:
        print(_printable(text), file=sys.stderr, flush=True)


def _report(error: Exception) -> None:
    message = re.sub(r"^\[Errno \d+\] ", "", str(error))
    _note(f"metalloid: error: {message}")


def _decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except UnicodeDecodeError:
        raise UsageError("standard input is not UTF-8") from None


@contextlib.contextmanager
def _blaming_usage() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, IndexError) as error:
        raise UsageError(str(error)) from None


@contextlib.contextmanager
def _on_ctrl_c(handler: Any) -> Iterator[None]:
    """A job in the background, which is started with that signal ignored, goes on ignoring it."""
    previous = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous if previous is signal.SIG_IGN else handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _load(flags: argparse.Namespace) -> Model:
    try:
        device = None if flags.device is None else Device(flags.device)
    except ValueError as error:
        raise UsageError(f"--device: {str(error).removeprefix('id: ')}") from None
    if flags.quiet:
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    # As an exception, Ctrl-C would wait for the downloads in progress, or for the weights.
    with _on_ctrl_c(signal.SIG_DFL):
        return load(flags.model, device, flags.dtype, flags.bits, flags.group_size, revision=flags.revision)


def _sampling(flags: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(flags, name) for name in ("temperature", "top_k", "top_p", "seed", "stop_tokens")}


def _start_chat(model: Model, flags: argparse.Namespace) -> Chat:
    return Chat(model, flags.system, dict(flags.variable))


def _count(tokens: int) -> str:
    return "1 token" if tokens == 1 else f"{tokens} tokens"


def _print_speed(model: Model, generation: Generation) -> None:
    counts = generation.statistics
    reused = f" ({counts.reused_tokens} cached)" if counts.reused_tokens else ""
    parts = [
        f"prompt: {_count(counts.prompt_tokens)}{reused}, {counts.prompt_tokens_per_second:.1f} tokens/s",
        f"answer: {_count(counts.generated_tokens)}, {counts.tokens_per_second:.1f} tokens/s",
        f"on {model.device}",
    ]
    if generation.finish in _EARLY_ENDS:
        parts.append(_EARLY_ENDS[generation.finish])
    _note(f"[{'; '.join(parts)}]")


def _print_answer(model: Model, generation: Generation, flags: argparse.Namespace, is_text: bool = True) -> bool:
    """Ctrl-C cancels the generation, and the result is then false. What came before it is printed as usual."""
    pieces: list[str] = []
    # A handler, unlike an exception, cannot part a piece from its token.
    with _on_ctrl_c(lambda *_: generation._native.cancel_all()), generation:
        for item in generation:
            pieces.append(item if is_text else f"{' ' if pieces else ''}{item}")
            if not flags.json:
                _write(pieces[-1])
    if flags.json:
        answer = {"text": "".join(pieces) if is_text else None, "tokens": generation.tokens}
        details = {"finish": generation.finish, "device": model.device.id}
        _write(json.dumps(answer | details | dataclasses.asdict(generation.statistics)))
    _write("\n")
    if not flags.quiet and not flags.json:
        _print_speed(model, generation)
    return bool(generation.finish != "cancelled")


def _read_prompt(flags: argparse.Namespace) -> str:
    if flags.prompt not in (None, "-"):
        return str(flags.prompt)
    if sys.stdin is None or (flags.prompt is None and sys.stdin.isatty()):
        raise UsageError("give a PROMPT, or pipe one in")
    return _decode(sys.stdin.buffer.read())


def _generate(flags: argparse.Namespace) -> None:
    prompt: Any = _read_prompt(flags)
    if not prompt:
        raise UsageError("the prompt is empty")
    has_template_flags = flags.system is not None or bool(flags.variable)
    if has_template_flags and (flags.raw or flags.ids):
        raise UsageError("--system and --variable are for the chat template, which --raw and --ids leave out")
    model = _load(flags)
    is_text = not flags.ids and (has_template_flags or (model.folder / "tokenizer.json").exists())
    chat = None
    if not is_text:
        try:
            prompt = read_ids(prompt)
        except argparse.ArgumentTypeError as error:
            why = "" if flags.ids else f"{flags.model} has no tokenizer.json, so PROMPT must be ids, such as 1,2,3: "
            raise UsageError(f"{why}{error}") from None
    else:
        # A damaged tokenizer is not the command line's fault, so it is read first.
        tokenizer = model.tokenizer
        if not flags.raw and (has_template_flags or tokenizer._template_sources()):
            chat = _start_chat(model, flags)
    with _blaming_usage():
        generation = (chat or model).stream(prompt, flags.max_tokens, **_sampling(flags))
    if not _print_answer(model, generation, flags, is_text):
        raise KeyboardInterrupt


def _typed_lines() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        # It gives `input` its editing keys and history.
        import readline  # noqa: F401
    while True:
        try:
            if sys.stdout.isatty():
                yield input("> ")
            else:
                print("> ", end="", file=sys.stderr, flush=True)
                yield input()
        except UnicodeDecodeError:
            _report(UsageError("that line is not UTF-8"))
        except EOFError:
            return _note("")


def _chat(flags: argparse.Namespace) -> None:
    if sys.stdin is None:
        raise UsageError("standard input is closed")
    model = _load(flags)
    chat = _start_chat(model, flags)
    opening = list(chat.messages)
    is_typed = sys.stdin.isatty()
    if is_typed and not flags.quiet:
        _note(f"{flags.model} on {model.device}. Ctrl-C stops a reply, /clear starts afresh and /exit leaves.")
    for line in _typed_lines() if is_typed else map(_decode, sys.stdin.buffer):
        if line.strip() in ("/exit", "/quit"):
            return
        if line.strip() == "/clear":
            chat.messages = list(opening)
        elif line.strip():
            try:
                with _blaming_usage():
                    generation = chat.stream(line, flags.max_tokens, **_sampling(flags))
                if not _print_answer(model, generation, flags) and not is_typed:
                    raise KeyboardInterrupt
            except (UsageError, MemoryError) as error:
                if not is_typed:
                    raise
                _report(error)


def _end_by(number: signal.Signals) -> int:
    """A shell stops its script only if the program has died of the signal."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    return 128 + number


def run(arguments: list[str]) -> int:
    """Runs a command line that starts with a verb, and gives the exit status."""
    try:
        flags = parse(arguments)
        if sys.stdout is None:
            raise OSError("cannot print the result: standard output is closed")
        if flags.temperature == 0 and (flags.top_k, flags.top_p, flags.seed) != (None, None, None):
            _note("metalloid: warning: --top-k, --top-p and --seed do nothing without a --temperature above 0")
        (_generate if flags.verb == "generate" else _chat)(flags)
    except KeyboardInterrupt:
        return _end_by(signal.SIGINT)
    except BrokenPipeError:
        return _end_by(signal.SIGPIPE)
    except UsageError as error:
        _report(error)
        return _WRONG_USAGE
    except (ValueError, OSError, MemoryError, Error) as error:
        _report(error)
        return _FAILURE
    return 0
