"""Lists the public names of Python, the command line and C, one on a line: `public_api.py build/metalloid`.

public_api.txt is that list as it has been promised. Write it anew after an addition, and never to hide a removal.
"""

import ast
import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import metalloid

ROOT = Path(__file__).resolve().parents[2]
# The extension's functions have no signatures that `inspect` can read.
STUBS = {
    node.name: node
    for node in ast.parse((Path(metalloid.__file__).parent / "_core.pyi").read_text()).body
    if isinstance(node, ast.FunctionDef | ast.ClassDef)
}
PROTOCOLS = {"__call__", "__iter__", "__next__", "__enter__", "__exit__"}
# Users make these. The other classes are given to them.
CONSTRUCTED = [metalloid.custom_function, metalloid.fuse, metalloid.ops.Layout, metalloid.llm.Tokenizer]


def signature_of(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return re.sub(r"=<[^>]*>", "=...", str(inspect.Signature(bare)))


def stub_lines(name, node):
    if isinstance(node, ast.ClassDef):
        yield name
        for member in node.body:
            yield from stub_lines(f"{name}.{member.name}", member)
    elif any(ast.unparse(decorator) == "property" for decorator in node.decorator_list):
        yield name
    else:
        for each in ast.walk(node.args):
            if isinstance(each, ast.arg):
                each.annotation = None
        yield f"{name}({ast.unparse(node.args)})"


def class_lines(name, kind):
    yield name
    if issubclass(kind, BaseException | Warning):
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-3])
    members = {key: value for key, value in vars(kind).items() if not key.startswith("_") or key in PROTOCOLS}
    members |= getattr(kind, "__members__", {})
    if dataclasses.is_dataclass(kind):
        members |= {field.name: None for field in dataclasses.fields(kind) if not field.name.startswith("_")}
    elif inspect.isfunction(vars(kind).get("__init__")):
        members |= dict.fromkeys(re.findall(r"self\.([a-z]\w*)(?::.*)? = ", inspect.getsource(kind.__init__)))
    if kind in CONSTRUCTED:
        members["__init__"] = kind.__init__
    for key, member in members.items():
        yield f"{name}.{key}{signature_of(member) if inspect.isfunction(member) else ''}"


def python_lines(module):
    for key in module.__all__:
        name, value = f"{module.__name__}.{key}", getattr(module, key)
        if inspect.ismodule(value):
            yield from python_lines(value)
        elif key in STUBS and value is getattr(metalloid._core, key):
            yield from stub_lines(name, STUBS[key])
        elif inspect.isclass(value):
            yield from class_lines(name, value)
        else:
            yield name + (signature_of(value) if callable(value) else "")


def command_lines(binary):
    def help_of(*verb):
        program = [sys.executable, "-m", "metalloid.llm"] if verb in [("generate",), ("chat",)] else [binary]
        return subprocess.run([*program, *verb, "--help"], check=True, capture_output=True, text=True).stdout

    for verb in re.findall(r"^  (\w+)", re.split("subcommands:", help_of(), flags=re.I)[1], re.M):
        yield verb
        for flags in re.findall(r"^ {2,10}(-[\w-]+(?:, *-[\w-]+)*)", help_of(verb), re.M):
            yield from (f"{verb} {flag.strip()}" for flag in flags.split(","))


def c_lines():
    text = re.sub(r"//.*|^#.*", "", (ROOT / "include/metalloid/metalloid.h").read_text(), flags=re.M)
    text = " ".join(text.split()).replace("( ", "(")
    yield from re.findall(r"METALLOID_\w+ = \d+", text)
    for name, body in re.findall(r"struct (\w+) \{(.*?)\}", text):
        # A field's place is part of the binary interface.
        yield from (f"{name}[{place}] {field.strip()}" for place, field in enumerate(body.split(";")[:-1]))
    for head, parameters in re.findall(r"(?<=; |{ )([\w* ]+(?:\(\*\w+\))?)\(([^()]*)\);", text):
        yield "{}({})".format(head, re.sub(r" \w+(?=,|$)", "", parameters))


def public_api(binary):
    # The others serve only the gradients.
    ops = [name for name in metalloid.ops.names() if not name.endswith("_backward")]
    parts = {"python": python_lines(metalloid), "op": ops, "cli": command_lines(binary), "c": c_lines()}
    return sorted({f"{part} {line}" for part, lines in parts.items() for line in lines})


if __name__ == "__main__":
    print("\n".join(public_api(sys.argv[1])))
