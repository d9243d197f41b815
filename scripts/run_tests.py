"""Runs the C++, Python and Go tests of an up-to-date build/, and sums them up.

Use `make test`, `make check-metal` or `make test-full`.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
# Each share opens every device, so there are few of them even on a large machine.
SHARES = min(CORES, 4)

# The suites that hold for any device. The rest test our own compiler, and would find Apple's different.
RUNTIME_SUITES = ["Streams", "Launches", "Validation", "Pool", "Profiling", "KnownFaults"]
RUNTIME_SUITES += ["Tensors", "TensorFiles", "MetalKernels", "Decoder"]
OUR_COMPILERS = [
    "*.ManyGroupSizesShareGeneralCode/*",
    "*.ATraceHasCompilesAndKernelsOnNamedTracks/*",
    "*.ABadBindingIsRefusedAndChangesNothing/*",  # Metal's reflection does not show references.
]
# Those whose kernels run as AArch64 code: always, and with the slow tests.
EMULATED = ["AddressPatterns", "Barriers", "SimdMatrices"]
EMULATED_SLOWLY = [
    *["AddressSpaces", "Arithmetic", "Atomics", "BaseLanguage", "FunctionConstants", "Geometry", "Integers"],
    *["Logging", "Math", "Matrices", "Packing", "Positions", "RandomKernels", "Scalars", "SimdFunctions", "Vectors"],
]
GO_OUTCOMES = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}


@dataclass
class Job:
    name: str
    command: list[str]
    report: Path
    environment: dict[str, str] = field(default_factory=dict)
    skip_reason: str = ""
    must_print: str = ""
    # Go writes no report, but prints each outcome.
    is_go: bool = False


def python_with_pytest() -> str:
    """Debian's packages are installed for the system's Python, which may not be the first in the PATH."""
    probe = subprocess.run([sys.executable, "-c", "import numpy, pip, pytest"], capture_output=True, check=False)
    return sys.executable if probe.returncode == 0 else "/usr/bin/python3"


def pytest_job(name: str, arguments: list[str], scratch: Path, environment: dict[str, str]) -> Job:
    report = scratch / f"{name}.xml"
    command = [python_with_pytest(), "-m", "pytest", "-q", "-rfEs", f"--junitxml={report}", *arguments]
    return Job(name, command, report, environment)


def package_job(name: str, files: list[str], full: bool, scratch: Path) -> Job:
    """The Python package: as it lies in build/, or as `make python` installed it, with PyTorch beside it."""
    job = pytest_job(name, [*files, "-m", "" if full else "not slow"], scratch, {})
    job.command[0] = str(ROOT / (".venv" if full else ".deps/python") / "bin/python")
    job.environment["PYTHONPATH"] = "" if full else str(ROOT / "build/python")
    return job


def gtest_job(name: str, program: list[str], chosen: str, scratch: Path, environment: dict[str, str]) -> Job:
    report = scratch / f"{name}.xml"
    command = [*program, "--gtest_brief=1", f"--gtest_output=xml:{report}", f"--gtest_filter={chosen}"]
    return Job(name, command, report, environment)


def go_job(full: bool, scratch: Path) -> Job:
    go = shutil.which("go", path=f"{ROOT / '.deps/go/bin'}{os.pathsep}{os.environ['PATH']}")
    # Go would reuse a result, as it cannot see that the library has changed.
    command = [go or "go", "-C", "bindings/go", "test", "-count=1", "-v", *(["-race"] if full else []), "."]
    return Job("The Go package", command, scratch / "go", skip_reason="" if go else "Go is missing", is_go=True)


def triton_job(full: bool, scratch: Path) -> Job:
    job = pytest_job("The Triton backend", ["tests/tritonserver", "-m", "" if full else "not slow"], scratch, {})
    job.command[0] = str(ROOT / ".deps/triton/bin/python")
    if not (ROOT / ".deps/triton/requirements.txt").exists() or not (ROOT / "build/libtriton_metalloid.so").exists():
        job.skip_reason = "it needs Linux, and the server of `scripts/setup triton`"
    return job


def plan(full: bool, scratch: Path) -> list[Job]:
    # The longest comes first.
    jobs = [
        package_job("The ops", ["tests/python/ops"], full, scratch),
        pytest_job("Python tests", ["-m", "" if full else "not slow"], scratch, {}),
        package_job("The Python package", ["tests/python", "--ignore=tests/python/ops"], full, scratch),
        go_job(full, scratch),
        triton_job(full, scratch),
    ]
    program = ["scripts/with-pocl", "build/metalloid_tests"] if full else ["build/metalloid_tests"]
    # On a Mac, Metal runs the shared table of device cases, whose names end in "_metal".
    chosen = "-*/metal" if full else "-*/metal:Slow*:*/Slow*.*"
    for share in range(SHARES):
        shard = {"GTEST_TOTAL_SHARDS": str(SHARES), "GTEST_SHARD_INDEX": str(share)}
        jobs.append(gtest_job(f"C++ tests, share {share + 1} of {SHARES}", program, chosen, scratch, shard))
    return jobs


def plan_double(scratch: Path) -> list[Job]:
    """The Metal back end against the double: in a library with no LLVM, and in one with it."""
    double = {"METALLOID_METAL_DOUBLE": "1", "LD_LIBRARY_PATH": str(ROOT / "build/metal/full")}
    runtime = ":".join(f"On/{suite}.*/metal" for suite in RUNTIME_SUITES) + "-" + ":".join(OUR_COMPILERS)
    files = ["tests/metal/check_command_line.py", "tests/cli/test_arguments.py", "tests/cli/test_run.py"]
    command_line = double | {"METALLOID_BIN": "build/metal/metalloid"}
    jobs = [
        gtest_job("Metal alone, and the double", ["build/metal/metalloid_metal_tests"], "*", scratch, {}),
        gtest_job("The runtime on Metal", ["build/metalloid_tests"], runtime, scratch, double),
        pytest_job("A Mac's command line", [*files, "-k", "check_command_line or metal:0"], scratch, command_line),
    ]
    if not (ROOT / "build/metal/metalloid").exists():
        for job in jobs:
            job.skip_reason = "the double needs Clang on x86-64 Linux"
    return jobs


def plan_aarch64(full: bool, scratch: Path) -> list[Job]:
    jobs = []
    for target in ["apple-m1", "neon"]:
        suites = [*EMULATED, *EMULATED_SLOWLY] if full else EMULATED if target == "apple-m1" else []
        chosen = ":".join(["On/DeviceCases.*_cpu", *(f"On/{suite}.*/cpu" for suite in suites)]) + "-*many_launches*"
        emulated = {"LD_LIBRARY_PATH": str(ROOT / "build/aarch64"), "METALLOID_EMULATED_TARGET": target}
        job = gtest_job(f"AArch64 code for {target}", ["build/metalloid_tests"], chosen, scratch, emulated)
        job.must_print = "launches ran as AArch64 code"
        if shutil.which("qemu-aarch64") is None or not (ROOT / "build/aarch64/libmetalloid.so").exists():
            job.skip_reason = "it needs qemu-aarch64, on Linux"
        jobs.append(job)
    return jobs


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "skipped" if case.find("skipped") is not None or case.get("status") == "notrun" else "passed"


def run(job: Job) -> Counter[str]:
    if job.skip_reason:
        print(f"== {job.name}: skipped, as {job.skip_reason}", flush=True)
        return Counter(skipped=1)
    # The user's own kernel cache and tuning database are left alone.
    own = {"METALLOID_CACHE_DIR": str(job.report.parent / "cache"), "METALLOID_TUNING_DB": "off"}
    environment = os.environ | job.environment | own
    result = subprocess.run(
        job.command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    printed = result.stdout.decode(errors="replace")
    cases = ElementTree.parse(job.report).iter("testcase") if job.report.exists() else []
    counts = Counter(map(outcome, cases))
    if job.is_go:
        counts.update(GO_OUTCOMES[word] for word in re.findall(r"^ *--- (PASS|FAIL|SKIP): ", printed, re.MULTILINE))
        printed = re.sub(r"^(=== | *--- PASS: ).*\n", "", printed, flags=re.MULTILINE)
    print(f"== {job.name} (exit status {result.returncode})\n{printed}", flush=True)
    # A crash leaves no report.
    if result.returncode != 0 or counts.total() == 0 or job.must_print.encode() not in result.stdout:
        counts["failed"] = max(counts["failed"], 1)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add the slow tests, and those of --metal")
    parser.add_argument("--metal", action="store_true", help="run only what stands in for a Mac")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(SHARES + 1) as pool:
        scratch = Path(name)
        jobs = [] if options.metal else plan(options.full, scratch)
        if options.metal or options.full:
            jobs += plan_aarch64(options.full, scratch) + plan_double(scratch)
        total = sum(pool.map(run, jobs), Counter[str]())
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
