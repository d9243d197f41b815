"""`metalloid tune` on Metalloid's own manifests."""

import csv
import functools
import json
import signal
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from tuning_support import SCALE, by_variant, manifest, statuses, sweep

KINDS = """
#include <metal_stdlib>
using namespace metal;
constant uint third [[function_constant(0)]];
struct Sizes { uint n; float shift; };
template <typename T, int SECOND>
kernel void kinds(device const T* x, device T* y, constant Sizes& sizes, threadgroup T* tile,
                  uint i [[thread_position_in_grid]], uint lane [[thread_position_in_threadgroup]],
                  uint size [[threads_per_threadgroup]]) {
  tile[lane] = FIRST * SECOND * third * size / 32;
  if (i < sizes.n) y[i] = x[i] * tile[lane] + sizes.shift;
}
"""


def test_the_search_reaches_macros_templates_constants_and_group_sizes(anywhere):
    manifest(
        source=None,
        code=KINDS,
        kernel="kinds<{type}, {B}>",
        search={"FIRST": [1, 2], "B": [1, 2], "third": [1, 2], "TG": [32, 64]},
        let={"product": "FIRST * B * third * TG / 32", "small": "product <= 2"},
        constraints=["small"],
        defines=["FIRST"],
        constants=["third"],
        inputs={"x": "{type}[n]"},
        values={"sizes": {"n": "n", "shift": "1.0 / 4"}},
        threadgroup_memory={"tile": "4 * TG"},
        grid=None,
        groups=["ceil_div(n, TG)"],
        threadgroup="TG",
        reference=[{"op": "mul", "arguments": ["x", 2], "as": "twice"}, {"op": "add", "arguments": ["twice", 0.25]}],
        shapes=[{"n": 100, "type": "float"}],
    )
    report = sweep(anywhere)
    assert statuses(report) == {
        "kinds FIRST=1 B=1 third=1 TG=32": "wrong",
        "kinds FIRST=1 B=1 third=1 TG=64": "ok",
        "kinds FIRST=1 B=1 third=2 TG=32": "ok",
        "kinds FIRST=1 B=2 third=1 TG=32": "ok",
        "kinds FIRST=2 B=1 third=1 TG=32": "ok",
    }
    assert report["shapes"][0]["reference"] == "add in float64"
    assert 0 < report["results"][1]["max_abs_error"] < 2e-7


def test_the_figures_of_a_result(anywhere):
    manifest(search={"DELAY": [0, 3000]}, defines=["DELAY"], flops="3 * n", shapes=[{"n": 1 << 16}])
    report = sweep(anywhere, "m.json --iterations 5")
    fast, slow = report["results"]
    assert (fast["best"], fast["tie"], slow["best"], slow["tie"]) == (True, False, False, False)
    assert (fast["shape"], fast["sizes"], fast["parameters"]) == ("n=65536", {"n": 65536}, {"DELAY": 0})
    for each in (fast, slow):
        assert each["gb_per_s"] == pytest.approx(8 * 65536 / each["time_us"] / 1e3)
        assert each["gflop_per_s"] == pytest.approx(3 * 65536 / each["time_us"] / 1e3)
        assert (each["max_abs_error"], each["max_rel_error"], each["samples"]) == (0, 0, 5)
        assert each["round_trip_us"] > 0 and each["spread_us"] >= 0
    assert report["shapes"][0]["copies"] * 8 * 65536 == 256 << 20


def test_equal_variants_tie(cli):
    manifest(search={"UNUSED": list(range(8))})
    results = sweep(cli)["results"]
    [best] = [each for each in results if each["best"]]
    assert best["time_us"] == min(each["time_us"] for each in results)
    assert best["tie"] and sum(each["tie"] for each in results) > 1


def test_candidates_take_turns_on_rotating_inputs(cli):
    code = SCALE.replace("  y[i] =", '  if (i == 0) printf("%d %lu\\n", WHO, ulong(x));\n  y[i] =')
    manifest(source=None, code=code, dialect="native", search={"WHO": [0, 1]}, defines=["WHO"])
    result = cli("tune m.json --device cpu --json --quiet --iterations 3 --warmup 1")
    assert set(statuses(json.loads(result.stdout)).values()) == {"ok"}
    who, addresses = zip(*(line.split() for line in result.stderr.splitlines()[2:]), strict=True)
    assert "".join(now for now, before in zip(who, ("", *who), strict=False) if now != before) == "01" * 4
    assert len(set(addresses)) == len(addresses)


def test_a_kernel_or_a_file_as_the_reference(cli):
    search = {"search": {"FACTOR": [2, 3]}, "defines": ["FACTOR"]}
    expected = {"scale FACTOR=2": "wrong", "scale FACTOR=3": "ok"}
    manifest(**search, reference={"kernel": "scale", "defines": {"FACTOR": 3}})
    assert statuses(sweep(cli)) == expected
    x = np.random.default_rng(1).random(256, np.float32)
    np.save("x256.npy", x)
    np.save("y.npy", 3 * x.astype(np.float64))
    manifest(**search, inputs={"x": {"file": "x{n}.npy"}}, reference={"file": "y.npy"})
    report = sweep(cli)
    assert statuses(report) == expected
    assert report["results"][1]["max_abs_error"] == np.abs(3 * x.astype(np.float64) - np.float32(3) * x).max()


def test_a_reference_kernel_may_be_wider_and_must_write(cli):
    wide = {"kernel": "scale", "code": SCALE.replace("device float* y", "device double* y"), "dialect": "native"}
    manifest(reference=wide | {"outputs": {"y": "double[n]"}})
    assert statuses(sweep(cli)) == {"scale": "ok"}
    manifest(reference={"kernel": "scale", "grid": "n / 2"})
    assert "m.json: reference: the reference fails for n=256: 128 of" in cli("tune m.json", status=2).stderr


@pytest.mark.parametrize(
    ("tolerance", "status"),
    [(None, "wrong"), (0.01, "ok"), ({"absolute": 0.005}, "ok"), ({"absolute": 0.001}, "wrong")],
)
def test_the_tolerance(cli, tolerance, status):
    manifest(defines={"FACTOR": 2.004}, tolerance=tolerance)
    assert statuses(sweep(cli)) == {"scale": status}


def test_an_output_that_is_an_input_too(anywhere):
    code = SCALE.replace("y[i] = FACTOR", "y[i] += FACTOR")
    reference = {"op": "add", "arguments": ["y", "x"], "attributes": {"alpha": 2}}
    inputs = {"y": {"array": "float[n]", "range": [5, 6]}, "x": "float[n]"}
    manifest(source=None, code=code, inputs=inputs, reference=reference, search={"TG": [32, 64]}, threadgroup="TG")
    assert set(statuses(sweep(anywhere)).values()) == {"ok"}


@pytest.mark.parametrize("value", [0, -1])
def test_doing_nothing_is_wrong_even_if_the_answer_looks_like_poison(cli, value):
    manifest(
        source=None,
        code="kernel void copy(device const int* x, device int* y, uint i [[thread_position_in_grid]])"
        " { if (WORKS) y[i] = x[i]; }",
        kernel="copy",
        search={"WORKS": [0, 1]},
        defines=["WORKS"],
        inputs={"x": {"array": "int[n]", "range": [value, value]}},
        outputs={"y": "int[n]"},
        reference={"op": "mul", "arguments": ["x", 1]},
    )
    assert statuses(sweep(cli)) == {"copy WORKS=0": "wrong", "copy WORKS=1": "ok"}


def test_a_kernel_may_use_an_input_as_scratch_but_not_spoil_it(anywhere):
    code = """
    kernel void scale(device float* x, device float* y, device int* done, unsigned i [[thread_position_in_grid]]) {
      if (MODE != 1 || !done[i]) y[i] = 2 * x[i];
      done[i] = 1;
      if (MODE == 2) x[i] = 0;
    }
    """
    inputs = {"x": "float[n]", "done": {"array": "int[n]", "range": [0, 0]}}
    manifest(source=None, code=code, inputs=inputs, search={"MODE": [0, 1, 2]}, defines=["MODE"])
    scratch, *spoilers = sweep(anywhere, "m.json --iterations 1")["results"]
    assert scratch["best"] and len(spoilers) == 2
    for each in spoilers:
        assert (each["status"], each["time_us"], "a second run is wrong" in each["reason"]) == ("wrong", None, True)


def test_shapes_without_numbers(cli):
    manifest(let={"n": 64}, shapes=[{}])
    assert statuses(sweep(cli, "m.json --iterations 1")) == {"scale": "ok"}
    Path("s.csv").write_text("type\nhalf\nfloat\n")
    report = sweep(cli, "m.json --shapes s.csv --iterations 1")
    assert [each["sizes"] for each in report["results"]] == [{"type": "half"}, {"type": "float"}]


def test_variants_and_constraints_on_the_shape(cli):
    spoiler = SCALE.replace("const float* x", "float* a").replace("x[i];", "a[i]; a[i] = 9;")
    variants = [
        {"name": "spoiler", "code": spoiler, "bind": {"a": "x"}},
        {"name": "even", "constraints": "n % 2 == 0 && backend == 'cpu'"},
        {"name": "off", "enabled": False},
        {"name": "too wide", "threadgroup": 2048},
        {"name": "unbound", "values": {}},
    ]
    manifest(variants=variants, shapes=[{"n": 64}, {"n": 33}])
    results = sweep(cli)["results"]
    assert [each["status"] for each in results[:5]] == ["wrong", "ok", "skipped", "failed", "failed"]
    assert results[4]["reason"].startswith("m.json: variants[4](\"unbound\"): the argument 'n'")
    assert results[6]["reason"] == "it does not meet the constraint n % 2 == 0 && backend == 'cpu'"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2 + 3 * 4 - 7 / 2 % 2", 13),
        ("1 << 3 + 1 | 5 & 3 ^ 6", 23),
        ("n > 200 && !(n == 3) ? -(-5) : 1 / 0", 5),
        ("(n < 1 && 1 / 0) + (n >= 1 || 1 / 0)", 1),
        ("round_up(n + 1, 100) + next_power_of_2(17) + min(1, 2) + max(3, 4) + ceil_div(7, 2)", 341),
        ("1 + (sqrt(-1) >= 0) + (sqrt(-1) <= 0) + (1 / -0.0 < 0)", 2),
        ("sqrt(n) * 1.5e-1 + ('a' != 'b')", 3.4),
    ],
)
def test_expressions(cli, expression, value):
    manifest(flops=expression)
    assert sweep(cli, "m.json --iterations 1")["shapes"][0]["flops"] == pytest.approx(value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "version: this Metalloid reads version 1, and not 2"),
        ({"version": None}, "source: expected a back end's list of variants; a manifest of Metalloid's own needs"),
        ({"serach": {}}, "serach: there is no such key here; did you mean 'search'"),
        ({"source": "nope.metal"}, "source: there is no file nope.metal"),
        ({"grid": ["n", "n *"]}, "grid[1]: expected a number or a name at the end"),
        ({"variants": [{"name": "a", "grid": "m"}]}, "variants[0](\"a\").grid: 'm' is not defined here"),
        ({"variants": [{"name": "a"}, {"name": "a"}]}, 'variants[1]("a"): an earlier variant'),
        ({"inputs": {"x": "flaot[n]"}}, "inputs.x: expected a type and extents"),
        ({"inputs": {"x": "float[n - 256]"}}, "inputs.x: expected a positive whole number for n - 256"),
        ({"inputs": {"x": "float[n << 40, n << 40]"}}, "inputs.x: no memory could hold"),
        ({"flops": "(n << 54) * 4"}, "flops: 4611686018427387904 * 4 does not fit"),
        ({"flops": "(" * 100}, "flops: it is nested over 64 deep"),
        ({"flops": "1 < 2 < 3"}, "flops: comparisons do not chain"),
        ({"let": {"a": "a"}, "flops": "a"}, "let.a: 'a' is not defined here"),
        ({"search": {"A": []}}, "search.A: there must be a value"),
        ({"search": dict.fromkeys("ABCDEFGHIJ", tuple(range(99)))}, "the search space has over 100000 points"),
        ({"reference": {"op": "mull"}}, "reference.op: there is no op named 'mull'"),
        ({"reference": {"op": "neg", "arguments": ["z"]}}, "reference.arguments[0]: there is no input 'z'"),
        ({"outputs": {"y": "float[n, 2]"}}, "reference: the reference fails for n=256: it gives 256 elements"),
        ({"reference": None}, '"reference" is missing'),
        ({"groups": 1}, 'give "groups" or "grid", but not both'),
    ],
)
def test_a_mistake_names_its_file_and_entry(cli, changes, message):
    manifest(**changes)
    result = cli("tune m.json --device cpu", status=2)
    assert f"m.json: {message}" in result.stderr
    assert result.stdout == ""


def test_bad_files(cli):
    Path("m.json").write_text('{"version": 1,\n "kernel": }')
    assert "m.json: parse error at line 2" in cli("tune m.json", status=2).stderr
    assert "cannot read absent.json" in cli("tune absent.json", status=1).stderr
    manifest(shapes=None)
    assert "--shapes" in cli("tune m.json", status=2).stderr
    manifest()
    assert "cannot write no/r.html" in cli("tune m.json --html no/r.html", status=1).stderr
    assert "would replace it" in cli("tune m.json --csv ./m.json", status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "n,note\n64,a b\n32,c",
        '\ufeff"n","note"\r\n"64","a b"\r\n\r\n"32","c"\r\n,\r\n',
        "sep=;\rMy sizes\r\r n ; note ;\r64.0;a b;\r32;c;\r",
        '# From the model\nn\tnote\n64\t"a\nb"\nn\tnote\n32\tc\n32\tc\n',
    ],
)
def test_csv_as_people_save_it(cli, text):
    manifest()
    Path("s.csv").write_text(text, newline="")
    report = sweep(cli, "m.json --shapes s.csv --iterations 1")
    assert [each["sizes"] for each in report["results"]] == [{"n": 64, "note": "a b"}, {"n": 32, "note": "c"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"n\n64\n1,024\n", "s.csv:3"),
        (b'n\n64\n"1,024"\n', "s.csv:3"),
        (b"n\n1.024\n", "s.csv:2"),
        (b"n\n4.000\n", "s.csv:2: n is '4.000', which is ambiguous"),
        (b"m\n4\n", "s.csv:2"),
        (b"64\n32\n", "s.csv has no shapes"),
        ("n\n4\n".encode("utf-16"), "s.csv: it is not UTF-8"),
    ],
)
def test_shapes_that_are_not_clear(cli, text, message):
    manifest()
    Path("s.csv").write_bytes(text)
    result = cli("tune m.json --shapes s.csv --device cpu", status=None)
    assert result.returncode in (1, 2) and message in result.stderr


def test_a_header_in_another_case(cli):
    manifest()
    Path("s.csv").write_text("N\n64\n")
    assert statuses(sweep(cli, "m.json --shapes s.csv --iterations 1")) == {"scale": "ok"}


def test_a_budget_guides_the_search(cli):
    """The time has one valley, in a space far too large to try."""
    code = SCALE.replace("step < DELAY", "step < delay").replace("uint& n,", "uint& n, constant uint& delay,")
    values = {"n": "n", "delay": "300 * ((A - 70) * (A - 70) + (B - 20) * (B - 20)) / 100"}
    manifest(source=None, code=code, search={"A": list(range(100)), "B": list(range(100))}, values=values)
    report = sweep(cli, "m.json --budget 2")
    assert len(report["results"]) + report["shapes"][0]["untried"] == 10000
    assert report["shapes"][0]["untried"] > 5000 and report["shapes"][0]["best"]
    tried = np.array([[each["parameters"][name] for name in "AB"] for each in report["results"]])
    if len(tried) < 40:
        pytest.skip("this machine is too busy to try enough")
    # Picks at random would lie 47 away.
    assert np.median(np.hypot(*(tried - [70, 20]).T)) < 35


@pytest.mark.parametrize("how", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_a_sweep_shows_progress_and_resumes(cli, binary, how):
    code = SCALE.replace("  y[i] =", "  while (WAIT && *(volatile device const float*)x < 9) {}\n  y[i] =")
    Path("k.metal").write_text(code)
    manifest(source="k.metal", defines={"WAIT": "n == 32"}, shapes=[{"n": 64}, {"n": 32}])
    command = "m.json --timeout 1"

    def interrupt():
        arguments = [binary, "tune", *command.split(), "--device", "cpu"]
        # A shell's background job passes on an ignored SIGINT.
        restore = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as process:
            line = next(line for line in process.stderr if " us " in line)
            process.send_signal(how)
        assert line.startswith("[1/2] n=64: scale in ")
        return float(line.split()[4])

    time_us = interrupt()
    report = sweep(cli, command)
    assert report["resumed"] == 1
    assert report["results"][0]["time_us"] == pytest.approx(time_us, rel=0.01)
    assert [each["status"] for each in report["results"]] == ["ok", "failed"]
    # What an interrupted sweep found is no longer true of a source that has changed.
    interrupt()
    Path("k.metal").write_text(SCALE.replace("FACTOR 2", "FACTOR 3"))
    report = sweep(cli, command)
    assert (report["resumed"], report["results"][0]["status"]) == (0, "wrong")
    assert sweep(cli, command)["resumed"] == 0


@pytest.mark.slow
def test_a_compiler_that_hangs_fails_only_its_variant(cli):
    code = "#if BAD\n#define TWICE(x) x x\n" + "TWICE(" * 40 + ";" + ")" * 40 + "\n#endif\n" + SCALE
    manifest(source=None, code=code, search={"BAD": [1, 0]}, defines=["BAD"])
    assert statuses(sweep(cli, "m.json --timeout 0.5")) == {"scale BAD=1": "failed", "scale BAD=0": "ok"}


def test_losers_join_the_disabled(cli):
    manifest(search={"FACTOR": [2, 3]}, defines=["FACTOR"])
    before = Path("m.json").read_text()
    sweep(cli, "m.json --disable-losers")
    after = before.removesuffix("\n}") + ',\n  "disabled": ["scale FACTOR=3"]\n}'
    assert Path("m.json").read_text() == after
    Path("m.json").write_text(after.replace("    3\n", "    3, 4\n"))
    report = sweep(cli, "m.json --disable-losers")
    assert list(statuses(report).values()) == ["ok", "skipped", "wrong"]
    assert json.loads(Path("m.json").read_text())["disabled"] == ["scale FACTOR=3", "scale FACTOR=4"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text, self.links = [], "", []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href") or name.startswith("on")]

    def handle_data(self, data):
        self.text += data


def test_the_table_the_page_and_the_csv_keep_text_as_text(cli):
    names = ['=1+1,"a"', "</title><script>alert('x')</script>&amp;", "\x1b[2J"]
    variants = [{"name": names[0]}, {"name": names[1]}, {"name": names[2], "code": "#error <img src=x>"}]
    manifest(name="<b>é", variants=variants, flops="n", shapes=[{"n": 64, "<i>": "<u>"}])
    table = cli("tune m.json --device cpu --html r.html --csv r.csv").stdout
    assert all(word in table for word in ("round trip us", "GB/s", "best", "failed", names[0], "error: <img src=x>"))
    assert "\x1b" not in table

    page = Page(Path("r.html").read_text())
    assert not {"script", "img", "b", "i", "u", "link"} & set(page.tags)
    assert page.links == ["#shape0"]
    assert all(text in page.text for text in (names[1], "<b>é", "<i>=<u>", "<img src=x>", "Roofline"))
    assert page.tags.count("circle") == 2 and page.tags.count("rect") == 3

    with open("r.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["variant"] for row in rows] == ["'" + names[0], *names[1:]]
    assert [row["status"] for row in rows] == ["ok", "ok", "failed"]
    assert float(rows[0]["time_us"]) > 0 and rows[2]["time_us"] == ""


def test_the_example(anywhere, root):
    Path("s.csv").write_text("rows,columns\n70,96\n")
    results = by_variant(sweep(anywhere, f"{root}/examples/tune/row_sums.json --shapes s.csv"))
    assert [each["status"] for each in results.values()] == ["ok"] * 4
