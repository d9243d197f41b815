"""The library as other projects and other machines get it."""

import os
import re
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these read ELF files")

HELLO = "10\n20\n30\n40\n"


def shell(*command, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


@pytest.fixture(scope="module")
def toolchain(root):
    """The options with which build/ was configured, so that ccache already has the objects of another build."""
    cache = (root / "build/CMakeCache.txt").read_text()
    names = "CXX_COMPILER|CXX_COMPILER_LAUNCHER|CXX_FLAGS|CXX_FLAGS_RELEASE|BUILD_TYPE|BUILD_RPATH|PREFIX_PATH|SYSROOT"
    settings = re.findall(rf"^(CMAKE_(?:{names})|METALLOID_(?:LLVM|PRECOMPILE)\w+):\w+=(.*)$", cache, re.MULTILINE)
    return ["-GNinja", *(f"-D{name}={value}" for name, value in settings)]


def test_the_library_exports_only_the_public_api(root, binary):
    c_functions = re.findall(r"\b(metalloid_\w+)\(", (root / "include/metalloid/metalloid.h").read_text())
    symbols = shell("nm", "-DC", "--defined-only", "--format=just-symbols", binary.with_name("libmetalloid.so"))
    public = re.compile(r"((typeinfo|typeinfo name|vtable) for )?metalloid::(?!(detail|compiler|backends)::)")
    assert "metalloid::Device::best()" in symbols.splitlines()
    assert sorted(symbol for symbol in symbols.splitlines() if not public.match(symbol)) == sorted(c_functions)


def test_the_library_needs_neither_llvm_nor_cuda(binary):
    needed = re.findall(r"\(NEEDED\).*\[([\w+-]+)", shell("readelf", "-d", binary.with_name("libmetalloid.so")))
    assert "libc" in needed
    allowed = {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libstdc++", "libz", "libzstd"}
    assert {name for name in needed if not name.startswith("ld-linux")} <= allowed


@pytest.mark.slow
def test_find_package_from_an_install_that_was_moved(root, toolchain, tmp_path):
    shell("make", "install", f"PREFIX={tmp_path / 'first'}", cwd=root)
    prefix = (tmp_path / "first").rename(tmp_path / "second")
    shell("cmake", "-S", root / "examples", "-B", tmp_path / "build", *toolchain, f"-Dmetalloid_ROOT={prefix}")
    shell("cmake", "--build", tmp_path / "build", "--target", "metalloid_hello")
    assert shell(tmp_path / "build/metalloid_hello") == HELLO
    assert str(prefix) in shell("ldd", tmp_path / "build/metalloid_hello")


@pytest.mark.slow
def test_find_package_from_a_git_url(root, toolchain, tmp_path):
    [recipe] = re.findall(r"```cmake\n(include\(FetchContent\).*?)```", (root / "docs/building.md").read_text(), re.S)
    commit = shell("git", "rev-parse", "HEAD", cwd=root).strip()
    recipe = recipe.replace("/path/to/metalloid", str(root)).replace("GIT_TAG main", f"GIT_TAG {commit}")
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.24)\nproject(app CXX)\nadd_executable(app hello.cpp)\n{recipe}"
    )
    shutil.copy(root / "examples/hello.cpp", tmp_path)
    shell("cmake", "-S", tmp_path, "-B", tmp_path / "fetch", *toolchain)

    # ccache knows a source by its path from the build folder, so build where `make` would, inside the clone.
    clone = tmp_path / "fetch/_deps/metalloid-src"
    shell("cmake", "-S", tmp_path, "-B", clone / "build", *toolchain, f"-DFETCHCONTENT_SOURCE_DIR_METALLOID={clone}")
    shell("cmake", "--build", clone / "build", env=os.environ | {"CCACHE_BASEDIR": str(clone)})
    assert shell(clone / "build/app") == HELLO
    assert not re.search("metalloid_(tests|demo|cli)", (clone / "build/build.ninja").read_text())


@pytest.mark.slow
def test_the_archive_is_small_and_runs_on_its_own(root, tmp_path):
    shell("make", "dist", cwd=root)
    archive = max((root / "build").glob("metalloid-*.tar.xz"), key=os.path.getmtime)
    assert archive.stat().st_size < 30_000_000
    shell("cmake", "-E", "tar", "xf", archive, cwd=tmp_path)
    [prefix] = tmp_path.iterdir()
    noticed = {file.parent.name for file in prefix.glob("share/licenses/metalloid/*/*")}
    assert noticed >= {"llvm", "clang", "fmt", "nlohmann-json", "cli11", "xxhash", "zstd"}

    # Nothing to find by PATH, and the loader tells of every library that is opened.
    environment = {"PATH": "", "METALLOID_CACHE_MIB": "0", "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(tmp_path / "ld")}
    saxpy = prefix / "share/doc/metalloid/examples/saxpy.metal"
    arguments = ["--grid", "2", "--in", "a=2", "--in", "x=1,2", "--inout", "y=10,20"]
    assert shell(prefix / "bin/metalloid", "run", saxpy, *arguments, env=environment) == "y = [12, 24]\n"
    assert ".entry" in shell(prefix / "bin/metalloid", "compile", saxpy, "--emit", "ptx", env=environment)
    opened = {path for log in tmp_path.glob("ld.*") for path in re.findall(r"calling init: (.*)", log.read_text())}
    assert any(path.endswith("libmetalloid.so") for path in opened)
    assert [path for path in opened if re.search("LLVM|clang|cudart|nvrtc", path) or path.startswith(str(root))] == []


@pytest.mark.slow
def test_the_configuration_without_llvm_passes_its_selftest(root, toolchain, tmp_path):
    double = root / "build/metal/libmetal_double.so"
    if not double.exists():
        pytest.skip("`make check-metal` builds the double of Metal")
    options = ["-DMETALLOID_WITH_LLVM=OFF", f"-DMETALLOID_METAL_DOUBLE={double}"]
    shell("cmake", "-S", root, "-B", tmp_path, *toolchain, *options)
    shell("cmake", "--build", tmp_path, "--target", "metalloid_cli")
    assert "LLVM" not in shell("nm", tmp_path / "libmetalloid.so")
    report = shell(tmp_path / "metalloid", "selftest", env=os.environ | {"METALLOID_METAL_DOUBLE": "1"})
    assert " 0 failed, 1 skipped" in report
