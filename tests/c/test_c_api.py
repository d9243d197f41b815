"""The C API, from a C99 program that is built with the flags of pkg-config."""

import ctypes
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import model_folders
import numpy as np
import pytest

HERE = Path(__file__).parent
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
PARTS = re.findall(r'\{"(\w+)", test_', (HERE / "main.c").read_text())


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def build(sources, program, pc_folder):
    compiler = next(filter(shutil.which, ["cc", "clang-22", "clang"]))
    flags = output_of("pkg-config", "--cflags", "--libs", "metalloid", env=os.environ | {"PKG_CONFIG_PATH": pc_folder})
    output_of(compiler, *STRICT, *sources, *shlex.split(flags), "-pthread", "-o", program)
    return program


@pytest.fixture(scope="module")
def functions(root):
    """The result type and the parameters of each, by name."""
    header = (root / "include/metalloid/metalloid.h").read_text()
    declarations = re.findall(r"^(\w[\w *]*) (metalloid_\w+)\(([^)]*)\);", header, re.MULTILINE)
    assert len(declarations) == len(re.findall(r"\bmetalloid_\w+\(", header))
    return {name: (result, parameters.split(",")) for result, name, parameters in declarations}


@pytest.fixture(scope="module")
def folder(root, binary, tmp_path_factory):
    """Has the program, and the files that it reads."""
    folder = tmp_path_factory.mktemp("c")
    build(HERE.glob("*.c"), folder / "program", binary.with_name("pkgconfig"))
    (folder / "headers").mkdir()
    (folder / "headers/real.h").write_text("using real = double;\n")
    shutil.copy(root / "examples/saxpy.metal", folder)
    output_of(binary, "compile", "saxpy.metal", "-o", "saxpy.library", cwd=folder)
    np.save(folder / "values.npy", np.arange(1, 7, dtype=np.float32))
    model = model_folders.random_model("llama")
    for seed in itertools.count():
        prompt = model.prompt(5, seed)
        answer = model.generate(prompt, 8)
        # Its last token is to be the stop token.
        if answer[-1] not in answer[:-1]:
            break
    model.save(folder / "model", config=model.config | {"eos_token_id": answer[-1]})
    np.array(prompt + answer, np.int32).tofile(folder / "tokens.bin")
    return folder


@pytest.mark.parametrize("part", PARTS)
def test_part(folder, device, part):
    output_of(folder / "program", device, part, cwd=folder)
    if part == "profiling":
        assert "neg" in json.dumps(json.loads((folder / "trace.json").read_text())["traceEvents"])


def test_the_program_calls_every_function(functions):
    text = "".join(source.read_text() for source in HERE.glob("*.c"))
    assert [name for name in functions if f"{name}(" not in text] == []


def test_null_is_refused_and_released(binary, functions):
    library = ctypes.CDLL(str(binary.with_name("libmetalloid.so")))
    for name, (result, parameters) in functions.items():
        function = getattr(library, name)
        function.restype = ctypes.c_void_p
        # A metalloid_size3 takes two registers.
        nulls = [None] * (2 * len(parameters))
        calls = [nulls]
        if re.search(r"\* \w+$", parameters[0]) and name != "metalloid_device_open" and len(parameters) > 1:
            # There is a place for the result, so the first parameter is reached.
            last = len(parameters) - 1
            calls.append([*nulls[:last], ctypes.create_string_buffer(256), *nulls])
        for arguments in calls:
            returned = ctypes.c_void_p(function(*arguments))
            if result == "metalloid_error*":
                assert library["metalloid_error_status"](returned) == 1, name
                library.metalloid_error_release(returned)


def test_the_example(root, binary, tmp_path):
    hello = build([root / "examples/hello.c"], tmp_path / "hello", binary.with_name("pkgconfig"))
    assert output_of(hello) == "10\n20\n30\n40\n"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ldd"), reason="it needs ldd")
def test_pkg_config_from_an_install_that_was_moved(root, tmp_path):
    output_of("cmake", "--install", root / "build", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "second place")
    [pc_file] = prefix.rglob("metalloid.pc")
    hello = build([prefix / "share/doc/metalloid/examples/hello.c"], tmp_path / "hello", pc_file.parent)
    assert output_of(hello) == "10\n20\n30\n40\n"
    assert str(root) not in pc_file.read_text() + output_of("ldd", hello)
