"""The package as a whole: its stubs, and what it does to a process."""

import ast
from pathlib import Path

import metalloid


def test_numpy_picks_the_cpp_runtime_before_the_extension_can(python):
    hook = "lambda event, details: event == 'import' and print(details[0])"
    imported = python("-c", f"import sys; sys.addaudithook({hook}); import metalloid").split()
    assert imported.index("numpy") < imported.index("metalloid._core")


def test_the_stubs_name_what_the_extension_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    def declared(body):
        return {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}

    stubs = declared(ast.parse((Path(metalloid.__file__).parent / "_core.pyi").read_text()).body)
    assert public(stubs) == public(dir(metalloid._core))
    for name, node in stubs.items():
        if isinstance(node, ast.ClassDef):
            members = vars(getattr(metalloid._core, name))
            assert public(declared(node.body)) == public(members) and set(declared(node.body)) <= set(members)


SETUP = """
import metalloid, numpy as np, os, sys
add = metalloid.metal_kernel("add", ["x", "n"], ["y"], "y[thread_position_in_grid.x] = x[0] + n;")
def call(x, n=1):
    return add(inputs=[x, n], output_shapes=[(64,)], output_dtypes=[float], grid=(64, 1, 1), threadgroup=(64, 1, 1))[0]
"""


def test_many_calls_take_no_more_memory(python, device):
    script = f"""{SETUP}
import resource
def peak_after(calls):
    x = metalloid.zeros(64, device="{device}")
    for n in range(calls):
        y = call(x, n)
        if n % 10 == 0:
            call(np.asarray(y))
    metalloid.synchronize()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (1024 if sys.platform == "darwin" else 1)
print(peak_after(5000), peak_after(50_000), metalloid.Device("{device}").memory_in_use)
"""
    before, after, in_use = map(int, python("-c", script).split())
    assert after - before < 1024 and in_use == 0


def test_exit_with_work_queued_and_memory_shared(python, device):
    script = f"""{SETUP}
x = np.asarray(call(np.ones(8, "f")))
y = [call(metalloid.tensor(x, "{device}").clone()) for _ in range(500)]
"""
    assert python("-c", script) == ""


def test_a_forked_child_is_told_why_it_cannot_run(python):
    script = f"""{SETUP}
x = call(np.ones(8, "f"))
if os.fork() == 0:
    try:
        call(x)
    except metalloid.DeviceError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert "'spawn'" in python("-W", "ignore", "-c", script)
