"""Each example in the README and the manual does what it says, or gives the reason that it cannot be run here."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import metalloid
import pytest
from doc_examples import EXAMPLES, FENCE, PAGES, ROOT, examples_of, matches

LINKED = ["examples", "bindings", "integrations", "include", "conformance"]
OPTIONAL_PACKAGES = ["torch", "mlx", "tokenizers", "transformers", "tritonclient"]
GO = shutil.which("go", path=f"{ROOT / '.deps/go/bin'}{os.pathsep}{os.environ['PATH']}")
PRESENT = {
    "gpu": lambda: any(device.backend == "cuda" for device in metalloid.devices()),
    "hopper": lambda: any(device.architecture == "sm_90" for device in metalloid.devices()),
    "mac": lambda: sys.platform == "darwin",
    "go": lambda: GO is not None,
    "conformance": (ROOT / ".deps/conformance").is_dir,
}


def run(*command, check=True, errors=subprocess.PIPE, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=errors, text=True, timeout=600, **options)
    assert result.returncode == 0 or not check, result.stdout + (result.stderr or "")
    return result.stdout


def build(language, source, program, binary):
    """Compiles with the toolchain of build/, against the library that lies beside the command."""
    configured = ROOT / "build/CMakeCache.txt"
    if not configured.exists():
        pytest.skip("build/ was not configured here, so its compiler is not known")
    cache = dict(re.findall(r"^CMAKE_(?:OSX_)?(\w+):\w+=(.+)$", configured.read_text(), re.M))
    flags = [*shlex.split(cache.get("CXX_FLAGS", "")), f"--sysroot={cache.get('SYSROOT', '/')}", f"-I{ROOT}/include"]
    flags += ["-xc", "-std=c99"] if language == "c" else ["-xc++", "-std=c++20"]
    rpaths = [f"-Wl,-rpath,{folder}" for folder in (binary.parent, cache.get("BUILD_RPATH")) if folder]
    run(cache["CXX_COMPILER"], *flags, "-", f"-L{binary.parent}", "-lmetalloid", *rpaths, "-o", program, input=source)
    return program


def is_fragment(example):
    is_run = not {"from", "save", "tested by", "not run:"} & set(example.directives)
    return example.language == "cpp" and is_run and "int main(" not in example.program()


@pytest.fixture(scope="module")
def fragments(tmp_path_factory, binary):
    """Blocks of C++ with no `main` are compiled together, into a program that runs the one that it is told to."""
    headers = ["metalloid", "ops", "fuse", "tune", "llm"]
    source = "".join(f"#include <metalloid/{header}.hpp>\n" for header in headers)
    source += "#include <iostream>\nusing namespace metalloid;\nint main(int, char** arguments) {\n"
    for example in filter(is_fragment, EXAMPLES):
        body = "".join(f'#line {each.line + 1} "{each.page}"\n{each.text}' for each in example.chain())
        source += f'if (std::string(arguments[1]) == "{example}") {{\n{body}return 0;\n}}\n'
    return build("cpp", source + "return 1;\n}\n", tmp_path_factory.mktemp("fragments") / "fragments", binary)


@pytest.fixture
def folder(cli, binary, monkeypatch, tmp_path):
    """Stands for the checkout, so that an example can use its files and write its own."""
    for name in LINKED:
        Path(name).symlink_to(ROOT / name)
    Path("build").symlink_to(binary.parent)
    monkeypatch.setenv("PATH", f"{binary.parent}{os.pathsep}{Path(sys.executable).parent}", prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(metalloid.__path__[0]))
    monkeypatch.setenv("METALLOID_TUNING_DB", str(tmp_path / "winners.json"))
    if GO:
        monkeypatch.setenv("PATH", os.path.dirname(GO), prepend=os.pathsep)


def run_console(example):
    for entry in re.split(r"^\$ ", example.program(), flags=re.M)[1:]:
        command, shown = re.split(r"(?<!\\)\n", entry, maxsplit=1)
        printed = run("bash", "-c", command, check=False, errors=subprocess.STDOUT)
        assert matches(printed, shown), f"{command} printed:\n{printed}"


def run_go(example, binary):
    module = re.match(r"module (\S+)", (ROOT / "bindings/go/go.mod").read_text())[1]
    Path("main.go").write_text(example.program())
    run(GO, "mod", "init", "example")
    run(GO, "mod", "edit", f"-replace={module}={ROOT / 'bindings/go'}")
    run(GO, "mod", "tidy")
    return run(GO, "run", ".", env=os.environ | {"PKG_CONFIG_PATH": str(binary.parent / "pkgconfig")})


def output_of(example, binary, request):
    program = example.program()
    match example.language:
        case "python":
            for package in OPTIONAL_PACKAGES:
                if re.search(rf"^(import|from) {package}\b", program, re.M) and not find_spec(package):
                    pytest.skip(f"{example} needs: {package}")
            return run(sys.executable, "-c", program)
        case "sh":
            return run("bash", "-euc", program)
        case "cpp" if is_fragment(example):
            return run(request.getfixturevalue("fragments"), str(example))
        case "c" | "cpp":
            return run(build(example.language, program, "./example", binary))
        case "go":
            return run_go(example, binary)
        case "metal":
            Path("example.metal").write_text(program)
            return run(binary, "compile", "example.metal")
    pytest.fail(f"nothing runs a block of '{example.language}': name its language, or give it a directive")


def without_indents(text):
    return "\n".join(line.strip() for line in text.splitlines())


def is_slow(example):
    is_compiled = example.language in ("cpp", "go") and "from" not in example.directives
    return is_compiled or example.all("slow") or "model" in example.all("needs")


@pytest.mark.parametrize(
    "example", [pytest.param(each, id=str(each), marks=[pytest.mark.slow] * bool(is_slow(each))) for each in EXAMPLES]
)
def test_example(example, folder, binary, request):
    directives = example.directives
    assert "unknown" not in directives
    for reason in directives.get("not run:", []):
        pytest.skip(f"{example}: {reason}")
    for test in directives.get("tested by", []):
        assert (ROOT / test).is_file()
        pytest.skip(f"{example} is run by {test}")
    for name in directives.get("from", []):
        assert without_indents(example.text) in without_indents((ROOT / name).read_text())
        return
    for name in directives.get("save", []):
        users = [each for each in EXAMPLES if each.page == example.page and name in each.files]
        assert any("save" not in each.directives for each in users), f"no later example can use {name}"
        if example.language != "metal":
            return

    for need in [*example.all("needs"), *["go"] * (example.language == "go")]:
        if need != "model" and not PRESENT[need]():
            pytest.skip(f"{example} needs: {need}")
    if "model" in example.all("needs"):
        Path("SmolLM2-135M-Instruct").symlink_to(request.getfixturevalue("smollm"))
    for name, text in example.files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    if example.language == "console":
        assert example.text.startswith("$ ")
        run_console(example)
    else:
        printed = output_of(example, binary, request)
        assert matches(printed, example.expected()), f"it printed:\n{printed}\nand not:\n{example.expected()}"


@pytest.mark.parametrize(
    "block",
    [
        "```python\nprint(1 + 1)  # 3\n```",
        "```python\nprint(1)  # 1\nprint(2)  # 2\nprint(2)  # 3\n```",
        "```python\nprint(2)\n```\n\n<!-- example: output -->\n```text\n3\n```",
        "```console\n$ echo 2\n3\n```",
        "```console\n$ echo 2\n```",
        "```sh\nfalse\ntrue\n```",
        "```metal\nkernel int k() {}\n```",
        "```json\n{}\n```",
        "```\nmake\n```",
        "<!-- example: skip -->\n```sh\ntrue\n```",
        "<!-- example: from README.md -->\n```c\nint absent;\n```",
    ],
)
def test_a_wrong_or_unmarked_example_fails(block, folder, binary, request):
    Path("page.md").write_text(block + "\n")
    [example] = examples_of(Path("page.md"))
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        test_example(example, folder, binary, request)


@functools.cache
def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
