"""The Python package, installed into a fresh environment outside the checkout."""

import os
import re
import subprocess
import zipfile

import pytest

pytestmark = pytest.mark.slow


def output_of(*command, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def install_and_use(root, folder, requirement):
    output_of(root / ".deps/python/bin/python", "-m", "venv", folder / "env")
    programs = folder / "env/bin"
    output_of(programs / "pip", "install", requirement, cwd=folder)

    # Nothing to find by PATH, and the loader tells of every library that is opened.
    bare = {"PATH": "", "METALLOID_CACHE_MIB": "0", "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(folder / "ld")}
    examples = re.findall(r"```python\n(.*?)```", (root / "README.md").read_text(), re.DOTALL)
    examples = [example for example in examples if "llm" not in example]
    printed = [output_of(programs / "python", "-c", example, cwd=folder, env=bare) for example in examples]
    assert printed == ["[10. 20. 30. 40.]\n", "1.0 [0.0, 2.0]\n"]
    saxpy = ["run", root / "examples/saxpy.metal", "--grid", "2", "--in", "a=2", "--in", "x=1,2", "--inout", "y=10,20"]
    assert output_of(programs / "metalloid", *saxpy, cwd=folder, env=bare) == "y = [12, 24]\n"
    opened = re.findall(r"calling init: (\S+)", "".join(log.read_text() for log in folder.glob("ld.*")))
    assert any("libmetalloid" in path for path in opened)
    assert [path for path in opened if re.search("LLVM|clang|cudart|nvrtc", path)] == []
    assert all(path.startswith(str(folder)) for path in opened if "libmetalloid" in path)


def test_the_wheel(root, tmp_path):
    output_of("make", "wheel", cwd=root)
    wheel = max((root / "build").glob("metalloid-*.whl"), key=os.path.getmtime)
    assert wheel.stat().st_size < 40_000_000
    with zipfile.ZipFile(wheel) as archive:
        noticed = re.findall(r"\.dist-info/licenses/([\w-]+)/", "\n".join(archive.namelist()))
    assert set(noticed) >= {"llvm", "clang", "fmt", "nlohmann-json", "cli11", "xxhash", "zstd", "nanobind", "robin_map"}
    install_and_use(root, tmp_path, wheel)


def test_a_git_url(root, tmp_path):
    output_of("scripts/setup", "python", cwd=root)
    commit = output_of("git", "rev-parse", "HEAD", cwd=root).strip()
    install_and_use(root, tmp_path, f"git+{root.as_uri()}@{commit}")
