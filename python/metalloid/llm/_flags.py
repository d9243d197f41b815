"""The command lines of `generate` and `chat`. What can be refused without a model is refused here."""

import argparse
import json
import math
from collections.abc import Callable
from typing import Any, NoReturn

from ._chat import MAX_REPLY_TOKENS


class UsageError(Exception):
    """The command line is malformed, or does not suit the model."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\nRun with --help for the usage.")


def _number(kind: Callable[[str], float], rule: str, accepts: Callable[[float], bool]) -> Callable[[str], float]:
    def read(text: str) -> float:
        try:
            if accepts(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"'{text}' is not {rule}")

    return read


def read_ids(text: str) -> list[int]:
    """Ids between commas or spaces, with or without brackets."""
    words = text.strip().removeprefix("[").removesuffix("]").replace(",", " ").split()
    for word in words:
        if not (word.isascii() and word.isdigit() and len(word) < 20):
            raise argparse.ArgumentTypeError(f"'{word[:40]}' is not a token id")
    return [int(word) for word in words]


def _variable(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    try:
        # As a string, Python's spelling of false would be true.
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return name, value


def _add_common_flags(verb: argparse.ArgumentParser) -> None:
    count = _number(int, "a whole number, 0 or more", lambda value: value >= 0)
    temperature = _number(float, "a number, 0 or more", lambda value: 0 <= value < math.inf)
    share = _number(float, "a number from 0 to 1", lambda value: 0 <= value <= 1)
    add = verb.add_argument
    add("model", metavar="MODEL", help="A folder, or a name on Hugging Face such as Qwen/Qwen3-0.6B")
    add("--device", help="cpu, cuda[:N] or metal[:N] (default: the best present)")
    add("--dtype", choices=["bfloat16", "float16", "float32"], help="The type of the weights (default: as stored)")
    add("--bits", type=int, choices=[4, 8], help="Quantise the weights as they load")
    add("--group-size", type=int, choices=[32, 64, 128], default=64, help="Weights that share a scale (default: 64)")
    add("--revision", help="A branch, tag or commit of a named model")
    add("--max-tokens", type=count, metavar="N", help="The longest answer (default: %(default)s)")
    add("--temperature", type=temperature, default=0.0, metavar="T", help="0 (the default) takes the likeliest token")
    add("--top-k", type=count, metavar="K", help="Draw from the K likeliest tokens")
    add("--top-p", type=share, metavar="P", help="Draw from the fewest tokens that have this much probability")
    add("--seed", type=count, metavar="N", help="Draw the same way on every run")
    add("--stop-tokens", type=read_ids, metavar="ID,...", help="Ids that end an answer (default: the model's)")
    add("--system", metavar="TEXT", help="The system message")
    add(
        "--variable",
        type=_variable,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="A variable of the chat template, such as enable_thinking=false",
    )
    add("--json", action="store_true", help="Print a line of JSON for each answer")
    add("--quiet", action="store_true", help="Show no progress and no speed")


def parse(arguments: list[str]) -> argparse.Namespace:
    generate = _Parser("metalloid generate", description="Answer a prompt with a language model.", allow_abbrev=False)
    _add_common_flags(generate)
    generate.set_defaults(max_tokens=256)
    generate.add_argument("prompt", metavar="PROMPT", nargs="?", help="The prompt (default, or -: standard input)")
    generate.add_argument("--raw", action="store_true", help="Continue the text as it is, with no chat template")
    generate.add_argument(
        "--ids", action="store_true", help="Take and print token ids, as a folder with no tokenizer does"
    )

    chat = _Parser(
        "metalloid chat",
        description="Talk with a language model. Each line of standard input is a message.",
        epilog="/clear starts afresh and /exit leaves. On a terminal, Ctrl-C stops a reply.",
        allow_abbrev=False,
    )
    _add_common_flags(chat)
    chat.set_defaults(max_tokens=MAX_REPLY_TOKENS)

    verbs = {"generate": generate, "chat": chat}
    first = _Parser("python -m metalloid.llm", description="Run a language model. Each verb has its own --help.")
    first.add_argument("verb", choices=list(verbs))
    verb = first.parse_args(arguments[:1])
    return verbs[verb.verb].parse_intermixed_args(arguments[1:], verb)
