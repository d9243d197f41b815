"""The node cases of the `onnx` package, with their own tolerances. docs/ops/onnx.md lists those that are left out."""

import fnmatch
import importlib
import re
import warnings
from pathlib import Path

import metalloid
import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

from onnx.backend.test.case import node as node_cases  # noqa: E402
from onnx.backend.test.runner import Runner  # noqa: E402
from onnx_nodes import NODES, attributes_of, run  # noqa: E402

ROOT = Path(__file__).resolve().parents[3]
# They have adapters only because other operators are defined with them.
NOT_OPS = {"Constant", "ConstantOfShape", "Identity", "If", "IsInf", "Range", "Shape", "Size"}
OPERATORS = set(NODES) - NOT_OPS
TOO_ROUGH = "fails in ONNX's own evaluator"
OUR_TYPES = {str(dtype) for dtype in type(metalloid.float32)}


def by_operator(cases):
    """Pairs each case with its operator. An expanded case follows the case of one node that it spells out."""
    operator = None
    for case in cases:
        if "_expanded" not in case.name:
            operator = case.model.graph.node[0].op_type
        if operator in OPERATORS:
            yield operator, case


def collect():
    """Importing a module of the package computes its cases, so only those that make one of our nodes are imported."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for path in sorted(Path(node_cases.__file__).parent.glob("[a-z]*.py")):
            if OPERATORS.intersection(re.findall(r'"(\w+)"', path.read_text("utf-8"))):
                importlib.import_module(f"{node_cases.__name__}.{path.stem}")
    return {case.name: (operator, case) for operator, case in by_operator(node_cases._NodeTestCases)}


def arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]


def reason_to_leave_out(case):
    inputs, outputs = case.data_sets[0]
    for name in sorted({array.dtype.name for array in arrays([*inputs, *outputs])} - OUR_TYPES):
        if name.startswith("float8"):
            return "needs an 8-bit floating-point type"
        return "needs strings" if name == "object" else "needs a type of 2 or 4 bits"
    if re.fullmatch(r"test_logsoftmax_small_log_probability.*_expanded(_ver18)?", case.name):
        return TOO_ROUGH
    for node in case.model.graph.node:
        attributes = attributes_of(node)
        if node.op_type == "AveragePool" and set(attributes.get("dilations", [1])) != {1}:
            return "needs dilation in an average pool"
        if node.op_type == "RoiAlign" and attributes.get("mode") == "max":
            return "needs the maximum in ROI align"
    return None


CASES = collect()
LEFT_OUT = {name: reason for name, (_, case) in CASES.items() if (reason := reason_to_leave_out(case))}


def parameter(name):
    marks = [pytest.mark.slow] if "_expanded" in name else []
    if name in LEFT_OUT:
        marks.append(pytest.mark.skip(reason=LEFT_OUT[name]))
    return pytest.param(name, marks=marks, id=name.removeprefix("test_"))


@pytest.mark.parametrize("name", [parameter(name) for name in CASES])
def test_case(device, name):
    case = CASES[name][1]
    for inputs, outputs in case.data_sets:
        expected = arrays(outputs)
        results = run(case.model.graph, arrays(inputs), device)
        assert [(str(x.dtype), x.shape) for x in results] == [(x.dtype.name, x.shape) for x in expected]
        got = [np.asarray(x).astype(like.dtype) for x, like in zip(results, expected, strict=True)]
        Runner.assert_similar_outputs(expected, got, case.rtol, case.atol)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, reason in LEFT_OUT.items() if reason == TOO_ROUGH])
def test_a_rough_definition_fails_without_us(name):
    case = CASES[name][1]
    ((inputs, outputs),) = case.data_sets
    (result,) = importlib.import_module("onnx.reference").ReferenceEvaluator(case.model).run(None, {"x": inputs[0]})
    assert not np.allclose(result, outputs[0], case.rtol, case.atol)


def require_the_pinned_version():
    pinned = re.search(r"^onnx==([\d.]+)", (ROOT / "python/test-requirements.txt").read_text(), re.MULTILINE)[1]
    if onnx.__version__ != pinned:
        pytest.skip(f"the page describes onnx {pinned}")


def test_the_page_is_true():
    require_the_pinned_version()
    page = (ROOT / "docs/ops/onnx.md").read_text()
    covered, left_out = page.split("## Left out")
    assert set(re.findall(r"\w+", covered.split("## Operators")[1])) == OPERATORS == {op for op, _ in CASES.values()}
    assert f"onnx {onnx.__version__} has {len(CASES):,} cases" in covered
    assert f"{len(CASES) - len(LEFT_OUT):,} are run" in covered

    listed = {}
    for reason, count, patterns in re.findall(r"^\| (.+) \| (\d+) \| (.+) \|$", left_out, re.MULTILINE):
        matches = [fnmatch.filter(CASES, f"test_{pattern}") for pattern in re.findall("`(.+?)`", patterns)]
        names = set().union(*matches)
        assert all(matches) and len(names) == int(count), reason
        listed |= dict.fromkeys(names, reason)
    assert listed == LEFT_OUT


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_no_module_with_our_cases_is_passed_over():
    assert {case.name for _, case in by_operator(node_cases.collect_testcases(None))} == set(CASES)
