"""The programs in examples/ do what they say."""

import re
import subprocess
from pathlib import Path

import pytest


def test_hello(cli, binary):
    assert subprocess.check_output(binary.with_name("metalloid_hello"), text=True) == "10\n20\n30\n40\n"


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
