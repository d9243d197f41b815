"""The Go package as its users get it: the examples, other modules, installs, and builds without cgo."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import model_folders
import pytest

ROOT = Path(__file__).resolve().parents[2]
MODULE = ROOT / "bindings/go"
GO = shutil.which("go", path=f"{ROOT / '.deps/go/bin'}{os.pathsep}{os.environ['PATH']}")
PRINTED = {
    "mm": "[58 64 139 154]\n",
    "batched_mm": "kernel: [22 28 49 64 220 244 301 334]\nMatMul: [22 28 49 64 220 244 301 334] of shape [2 2 2]\n",
    "embedding": "[3 3.1 3.2]\n[0 0.1 0.2]\n[3 3.1 3.2]\n",
}

pytestmark = pytest.mark.skipif(GO is None, reason="Go is missing: `scripts/setup go` installs it")


def go(*arguments, cwd, status=0, **settings):
    """Runs with nothing in the environment that leads to the library, and nowhere to download from."""
    hints = ("CGO_", "LD_LIBRARY_PATH", "DYLD_", "PKG_CONFIG_", "GOFLAGS")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hints)}
    environment |= {"GOPROXY": "off", "GOSUMDB": "off", **settings}
    result = subprocess.run([GO, *arguments], cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stderr if status else result.stdout


def new_module(folder, replacement, **settings):
    """A module with its own copy of the examples."""
    shutil.copytree(MODULE / "examples", folder)
    go("mod", "init", "app", cwd=folder)
    go("mod", "edit", f"-replace=metalloid={replacement}", cwd=folder)
    go("mod", "tidy", cwd=folder, **settings)
    return folder


def check_examples(folder, *flags, **settings):
    for name, printed in PRINTED.items():
        assert go("run", *flags, f"./{name}", cwd=folder, **settings) == printed


def test_the_examples_in_the_checkout():
    check_examples(MODULE / "examples")


def test_the_example_of_generation(tmp_path):
    model = model_folders.random_model("qwen3")
    prompt = model.prompt(7)
    printed = go("run", "./examples/generate", "-n", "6", model.save(tmp_path), *map(str, prompt), cwd=MODULE)
    assert [int(line) for line in printed.splitlines()] == model.generate(prompt, 6)


def test_without_cgo():
    assert "--- PASS: TestWithoutCgo" in go("test", "-count=1", "-v", ".", cwd=MODULE, CGO_ENABLED="0")
    assert "built without cgo" in go("run", "./examples/mm", cwd=MODULE, status=1, CGO_ENABLED="0")


@pytest.mark.slow
def test_it_builds_for_another_system():
    go("build", "./...", cwd=MODULE, CGO_ENABLED="0", GOOS="windows", GOARCH="386")


@pytest.mark.slow
def test_a_module_outside_the_checkout(tmp_path):
    folder = new_module(tmp_path / "app", MODULE)
    check_examples(folder)
    assert go("run", "metalloid/examples/mm", cwd=folder) == PRINTED["mm"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "my tools"
    subprocess.run(["cmake", "--install", ROOT / "build", "--prefix", folder], check=True, capture_output=True)
    return folder


@pytest.mark.slow
def test_the_installed_module(prefix, tmp_path):
    check_examples(new_module(tmp_path / "app", prefix / "share/metalloid-go"))


@pytest.mark.slow
def test_a_vendored_module_with_an_installed_library(prefix, tmp_path):
    folder = new_module(tmp_path / "app", MODULE)
    go("mod", "vendor", cwd=folder)
    check_examples(folder, "-mod=vendor", "-tags=metalloid_pkgconfig", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))


@pytest.mark.slow
def test_the_module_cache_with_an_installed_library(prefix, tmp_path):
    # A proxy in a folder stands for wherever a team keeps its copy.
    mirror, version = "mirror.test/metalloid", "v0.1.0"
    versions = tmp_path / "proxy" / mirror / "@v"
    versions.mkdir(parents=True)
    (versions / f"{version}.info").write_text(f'{{"Version": "{version}"}}')
    shutil.copy(MODULE / "go.mod", versions / f"{version}.mod")
    with zipfile.ZipFile(versions / f"{version}.zip", "w") as archive:
        for file in filter(Path.is_file, MODULE.rglob("*")):
            archive.write(file, f"{mirror}@{version}/{file.relative_to(MODULE)}")
    settings = {
        "GOPROXY": (tmp_path / "proxy").as_uri(),
        "GOMODCACHE": str(tmp_path / "cache"),
        "GOFLAGS": "-modcacherw -tags=metalloid_pkgconfig",
        "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"),
    }
    folder = new_module(tmp_path / "app", f"{mirror}@{version}", **settings)
    assert go("list", "-f", "{{.Dir}}", "metalloid", cwd=folder, **settings).startswith(settings["GOMODCACHE"])
    check_examples(folder, **settings)
