"""Chat templates. One is a program from the model's publisher, so it runs in Jinja's sandbox."""

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox


class _Refusal(Exception):
    """The template does not take these messages."""


class _GenerationTag(jinja2.ext.Extension):
    """`{% generation %}` marks the replies for training. Its body is written as it stands."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _refuse(message: str) -> NoReturn:
    raise _Refusal(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML, and sorts keys. Models were trained on neither."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class ChatTemplate:
    def __init__(self, source: str, path: Path) -> None:
        self._name = f"the chat template in {path}"
        if not source.strip():
            raise ValueError(f"{self._name} is empty")
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _GenerationTag]
        )
        environment.filters["tojson"] = _to_json
        functions = {"raise_exception": _refuse, "strftime_now": lambda form: datetime.now().strftime(form)}
        try:
            self._template = environment.from_string(source, functions)
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(f"{self._name} has an error in its line {error.lineno}: {error.message}") from None
        except (RecursionError, SyntaxError):
            raise ValueError(f"{self._name} is nested too deeply") from None

    def render(self, variables: Mapping[str, Any]) -> str:
        try:
            return self._template.render(variables)
        except _Refusal as error:
            raise ValueError(f"the chat template refuses these messages: {error}") from None
        except jinja2.exceptions.SecurityError as error:
            raise ValueError(f"{self._name} does what its sandbox forbids: {error}") from None
        except Exception as error:
            raise ValueError(f"{self._name} failed: {type(error).__name__}: {error}") from None
