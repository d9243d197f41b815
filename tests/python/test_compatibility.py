"""What docs/compatibility.md promises, for the names that public_api.txt lists."""

import ast
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def parameters_of(signature):
    """The names that go by position, the default or None of every name, those that take no keyword, and the rests."""
    arguments = ast.parse(f"def f({signature}: pass").body[0].args
    positions = [each.arg for each in arguments.posonlyargs + arguments.args]
    defaults = [None] * (len(positions) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    names = positions + [each.arg for each in arguments.kwonlyargs]
    defaults = {name: default and ast.unparse(default) for name, default in zip(names, defaults, strict=True)}
    rests = {kind for kind in ("vararg", "kwarg") if getattr(arguments, kind)}
    return positions, defaults, {each.arg for each in arguments.posonlyargs}, rests


def takes_every_call(new, old):
    old_positions, old_defaults, old_unnamed, old_rests = parameters_of(old)
    positions, defaults, unnamed, rests = parameters_of(new)
    kept = positions if "vararg" in old_rests else positions[: len(old_positions)]
    return (
        kept == old_positions
        and rests >= old_rests
        and unnamed & set(old_defaults) <= old_unnamed
        and all(name in defaults and default in (None, defaults[name]) for name, default in old_defaults.items())
        and all(default is not None for name, default in defaults.items() if name not in old_defaults)
    )


def broken(promised, present):
    signatures = dict(line.split("(", 1) for line in present if line.startswith("python ") and "(" in line)

    def has_grown(line):
        name, _, old = line.partition("(")
        return old and name in signatures and takes_every_call(signatures[name], old)

    return [line for line in promised if line not in present and not has_grown(line)]


def test_the_public_interface_has_only_grown_and_all_of_it_is_listed(python, binary):
    promised = (HERE / "public_api.txt").read_text().splitlines()
    present = python(HERE / "public_api.py", binary).splitlines()
    assert broken(promised, present) == []
    assert [line for line in present if line not in promised] == [], (
        "if these are meant to be public, see public_api.py"
    )


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("f(a, b=1, e=3, *, c, d=2, g=4)", True),
        ("f(a=0, b=1, c=5, d=2)", True),
        ("g(a, b=1, *, c, d=2)", False),
        ("f(x, b=1, *, c, d=2)", False),
        ("f(a, /, b=1, *, c, d=2)", False),
        ("f(a, e=3, b=1, *, c, d=2)", False),
        ("f(a, *, b=1, c, d=2)", False),
        ("f(a, b=0, *, c, d=2)", False),
        ("f(a, b, *, c, d=2)", False),
        ("f(a, b=1, *, c)", False),
        ("f(a, b=1, *, c, d=2, e)", False),
        ("f", False),
    ],
)
def test_a_change_that_breaks_a_call_is_noticed(new, is_compatible):
    assert (broken(["python f(a, b=1, *, c, d=2)"], [f"python {new}"]) == []) == is_compatible
