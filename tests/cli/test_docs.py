"""The examples in the README and the manual do what they say."""

import re
import subprocess
from pathlib import Path

import pytest


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/command-line.md", "docs/library-files.md", "docs/logging.md", "docs/checker.md"]
)
def test_console_examples(cli, root, binary, page):
    """In a `console` block, each line that starts with `$` is run, and must print the lines below it."""
    Path("examples").symlink_to(root / "examples")
    Path("build").symlink_to(binary.parent)
    examples = [example for block in blocks(root / page, "console") for example in block.split("$ ")[1:]]
    assert examples
    for example in examples:
        command, expected = re.split(r"(?<!\\)\n", example, maxsplit=1)
        result = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert result.stdout == expected, command


def test_the_readme_shows_the_code_in_examples(root):
    [kernel] = blocks(root / "README.md", "metal")
    assert kernel == (root / "examples/saxpy.metal").read_text()
    [program] = blocks(root / "README.md", "cpp")
    assert program == (root / "examples/hello.cpp").read_text()


@pytest.mark.parametrize(("page", "example"), [("logging", "roots"), ("checker", "faulty/layer_norm")])
def test_a_page_shows_its_example(root, page, example):
    assert blocks(root / f"docs/{page}.md", "metal") == [(root / f"examples/{example}.metal").read_text()]


def test_hello(cli, binary):
    assert subprocess.check_output(binary.with_name("metalloid_hello"), text=True) == "10\n20\n30\n40\n"


def test_links_lead_to_files(root):
    pages = [root / "README.md", *(root / "docs").rglob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.slow
def test_the_demo_notices_a_wrong_result(cli, root, binary):
    for kernel in (root / "examples").glob("*.metal"):
        Path(kernel.name).write_text(kernel.read_text().replace("a * x[i] + y[i]", "a * x[i] - y[i]"))
    result = subprocess.run([binary.with_name("metalloid_demo"), "."], capture_output=True, text=True)
    assert result.returncode == 1
    assert re.findall(r" (ok|WRONG) ", result.stdout) == ["WRONG", "ok", "ok", "ok", "ok"]


def test_custom_kernel(cli, binary):
    printed = subprocess.check_output(binary.with_name("metalloid_custom_kernel"), text=True)
    assert printed == "value = 14\ngradient = 2 4 6\n"


def test_the_example_of_a_new_op(binary):
    printed = subprocess.check_output(binary.with_name("metalloid_new_op"), text=True)
    assert printed.splitlines() == ["swiglu/plain ran swiglu", "0", "40", "-30"]
