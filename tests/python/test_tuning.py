"""`metalloid.tune`, and the tuning database as ops and `metalloid.tuned` see it."""

import dataclasses
import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import metalloid
import numpy as np
import pytest
from metalloid import ops

CODE = """
#include <metal_stdlib>
using namespace metal;
kernel void twice(device const float* x, device float* y, uint i [[thread_position_in_grid]]) {
  while (MODE == 3 && *(volatile device const float*)x < 9) {}
  y[ulong(i) + (MODE == 1 ? 1ul << 44 : 0)] = (MODE == 2 ? 3 : 2) * x[i];
}
"""
TWICE = {
    "code": CODE,
    "kernel": "twice",
    "search": {"MODE": [0]},
    "defines": ["MODE"],
    "inputs": {"x": "float[n]"},
    "outputs": {"y": "float[n]"},
    "grid": "n",
    "reference": {"op": "mul", "arguments": ["x", 2]},
}
QUICK = {"device": "cpu", "iterations": 2, "warmup": 0}
FIXTURE = Path(__file__).parents[1] / "tuning" / "version1.json"


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "new folder" / "tuning.json"
    monkeypatch.setenv("METALLOID_TUNING_DB", str(path))
    return path


def install(database, text):
    database.parent.mkdir(exist_ok=True)
    database.write_text(text.replace("Some processor", metalloid.Device("cpu").name))


def launch_of_relu(x):
    """Longer than the library may take to notice a change."""
    time.sleep(0.03)
    with metalloid.profile() as records:
        np.testing.assert_array_equal(np.asarray(ops.relu(x)), np.maximum(np.asarray(x), 0))
    return next(record for record in records if record.op == "relu").threadgroup[0]


@pytest.fixture
def x():
    return metalloid.tensor(np.linspace(-1, 1, 4096, dtype=np.float32), device="cpu")


def test_crashes_and_hangs_do_not_reach_the_caller_and_the_winner_is_kept(capsys):
    report = metalloid.tune(TWICE | {"search": {"MODE": range(4)}}, [{"n": 64, "layer": "first"}], timeout=1, **QUICK)
    assert [each["status"] for each in report["results"]] == ["ok", "failed", "wrong", "failed"]
    assert "[1/1] n=64 layer=first: twice MODE=0" in capsys.readouterr().err
    winner = metalloid.tuned("twice", {"n": 64}, "cpu")
    assert (winner.variant, winner.parameters) == ("twice MODE=0", {"MODE": 0})
    assert winner.time_us == pytest.approx(report["results"][0]["time_us"], abs=1e-3)
    assert metalloid.tuned("twice", {"n": np.int32(64), "more": 1.5}, "cpu") == winner
    assert metalloid.tuned("twice", {"n": 65}, "cpu") is None
    assert metalloid.tuned("other", {"n": 64}, "cpu") is None


def test_arrays_in_a_manifest(database, capsys):
    x = np.arange(32, dtype=np.float32)
    manifest = TWICE | {"inputs": {"x": x}, "reference": 3.0 * x, "search": {"MODE": [0, 2]}, "shapes": [{"n": 32}]}
    report = metalloid.tune(manifest, save=False, progress=False, csv="r.csv", **QUICK)
    assert [each["status"] for each in report["results"]] == ["wrong", "ok"]
    assert Path("r.csv").exists() and not database.exists()
    assert capsys.readouterr().err == ""


def test_numpy_values_and_booleans_and_what_a_reason_names():
    code = CODE.replace("kernel void", "template <int> kernel void")
    manifest = TWICE | {"code": code, "kernel": "twice<1>", "constraints": ["wanted"], "threadgroup": "THREADS"}
    manifest["search"] = {"MODE": [0], "THREADS": np.array([32, 2048])}
    right, too_wide = metalloid.tune(manifest, [{"n": 4096, "wanted": True}], **QUICK)["results"]
    assert right["best"] and too_wide["reason"].startswith("manifest.json: kernel 'twice<1>': a threadgroup of 2048")


def test_mistakes_raise():
    with pytest.raises(ValueError, match=r"^manifest.json: grid: 'm' is not defined"):
        metalloid.tune(TWICE | {"grid": "m"}, [{"n": 8}], **QUICK)
    with pytest.raises(metalloid.Error, match=r"cannot read .*absent"):
        metalloid.tune("absent.json", [{"n": 8}])
    with pytest.raises(TypeError, match="dicts"):
        metalloid.tune(TWICE, [8])


def test_an_op_is_swept_whatever_its_rule_prefers_and_then_runs_its_winner(database):
    manifest = {"op": "matmul", "inputs": {"x": "float[1, k]", "w": "float[n, k]"}, "arguments": ["x", "w.T"]}
    x, w = (metalloid.tensor(np.ones(shape, np.float32), device="cpu") for shape in [(1, 64), (48, 64)])
    assert ops.plan("matmul", [x, w.T]).variant != "basic"
    report = metalloid.tune(manifest, [{"n": 48, "k": 64}], backends="basic", **QUICK)
    choices = ops.plan("matmul", [x, w.T], variant="basic").choices["threadgroup"]
    assert [each["parameters"]["threadgroup"] for each in report["results"]] == list(choices)
    assert {each["status"] for each in report["results"]} == {"ok"}
    assert report["shapes"][0]["reference"] == "matmul in float64"
    [best] = [each for each in report["results"] if each["best"]]
    plan = ops.plan("matmul", [x, w.T])
    assert (plan.variant, plan.settings) == ("basic", best["parameters"])
    assert ops.plan("matmul", [x, w[:32].T]).variant != "basic"


def test_a_short_search_includes_what_the_op_runs_now():
    x = metalloid.zeros((64, 256), device="cpu")
    plan = ops.plan("sum", [x], {"dim": 1})
    manifest = {"op": "sum", "inputs": {"x": "float[64, n]"}, "attributes": {"dim": 1}}
    report = metalloid.tune(manifest, [{"n": 256}], budget=1e-3, **QUICK)
    assert report["shapes"][0]["untried"] > 0
    assert plan.settings in [each["parameters"] for each in report["results"]]


def test_an_op_is_checked_before_it_can_win(database):
    manifest = {"op": "relu", "inputs": {"x": "float[n]"}, "reference": {"op": "abs"}}
    report = metalloid.tune(manifest, [{"n": 64}], **QUICK)
    assert {each["status"] for each in report["results"]} == {"wrong"}
    assert not database.exists()


def test_version_1_is_read_and_a_change_is_noticed(database, x, monkeypatch):
    usual = launch_of_relu(x)
    install(database, FIXTURE.read_text())
    assert launch_of_relu(x) == 128 != usual
    assert launch_of_relu(x[:2048]) == usual
    row, matrix = (metalloid.zeros(shape, metalloid.float16, device="cpu") for shape in [(1, 64), (48, 64)])
    assert ops.plan("matmul", [row, matrix.T]).variant == "basic"
    winner = metalloid.tuned("gemv", {"k": 896, "n": 1152, "type": "half"}, "cpu")
    assert dataclasses.astuple(winner) == ("gemv ROWS=2 SCALE=0.5", {"ROWS": 2, "SCALE": 0.5}, 3.25)
    monkeypatch.setenv("METALLOID_TUNING_DB", "off")
    assert launch_of_relu(x) == usual


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("128", "7"),
        ("128", '"wide"'),
        ('"threadgroup"', '"gone"'),
        ('"relu","shape"', '"relu","shap"'),
        ('"variant":"', '"variant":"gone'),
        ('"version": 1', '"version": 2'),
        ("]}", ""),
        ("{", "[" * 9999),
    ],
)
def test_a_stale_or_damaged_winner_does_not_fail_an_op(database, x, old, new):
    usual = launch_of_relu(x)
    install(database, FIXTURE.read_text().replace(old, new))
    assert launch_of_relu(x) == usual


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"version": 1', '"version": 2', "version 2"), ("\n]}", "", "parse error"), ("metalloid-", "", "not a tuning")],
)
def test_a_database_that_cannot_be_read_is_not_replaced(database, capsys, old, new, message):
    install(database, FIXTURE.read_text().replace(old, new))
    before = database.read_bytes()
    report = metalloid.tune(TWICE, [{"n": 8}], progress=False, **QUICK)
    assert (report["results"][0]["best"], report["database"], database.read_bytes()) == (True, None, before)
    warning = capsys.readouterr().err
    assert message in warning and str(database) in warning


def test_the_checkers_times_are_not_stored(database, monkeypatch):
    monkeypatch.setenv("METALLOID_CHECK", "1")
    assert metalloid.tune(TWICE, [{"n": 8}], **QUICK)["results"][0]["best"]
    assert not database.exists()


def test_processes_add_their_winners_at_once(database, binary):
    install(database, FIXTURE.read_text().replace('"time_us"', '"unknown":[1],"time_us"'))
    before = json.loads(database.read_text())["winners"]
    for n in range(1, 7):
        Path(f"{n}.json").write_text(json.dumps(TWICE | {"version": 1, "name": "k", "shapes": [{"n": n}]}))
    # The first is swept twice.
    commands = [[binary, "tune", f"{n}.json", "--device", "cpu", "--iterations", "1"] for n in [1, *range(1, 7)]]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    while any(process.poll() is None for process in processes):
        assert json.loads(database.read_text())["winners"][: len(before)] == before
        time.sleep(0.005)
    assert [process.returncode for process in processes] == [0] * 7
    winners = json.loads(database.read_text())["winners"]
    assert winners[: len(before)] == before
    assert sorted(winner["shape"]["n"] for winner in winners[len(before) :]) == list(range(1, 7))


def test_the_database_is_in_the_users_data_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("METALLOID_TUNING_DB")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    assert metalloid.tune(TWICE, [{"n": 8}], **QUICK)["database"] == str(tmp_path / "data/metalloid/tuning.json")
    assert metalloid.tuned("twice", {"n": 8}, "cpu")
    shutil.rmtree(tmp_path / "data")
    assert metalloid.tuned("twice", {"n": 8}, "cpu") is None


def shipped_winners(root):
    files = sorted((root / "src/select/defaults").glob("*.json"))
    return [winner for file in files for winner in json.loads(file.read_text())["winners"]]


def test_the_shipped_winners_name_variants_that_exist(root):
    winners = shipped_winners(root)
    assert winners
    assert [winner for winner in winners if winner["variant"] not in ops.variants(winner["op"])] == []


def test_a_gpu_runs_the_shipped_winners(root, device):
    """Each is planned from its own key, so one whose settings no longer fit its op shows."""
    winners = [each for each in shipped_winners(root) if each["architecture"] == metalloid.Device(device).architecture]
    if not winners:
        pytest.skip("no winners ship for this device")
    for winner in winners:
        inputs, attributes = [], {}
        for part in winner["shape"].split():
            if array := re.fullmatch(r"(\w+)(\[.*?\])(:.*)?", part):
                shape = json.loads(array[2])
                dense = metalloid.empty(shape[::-1] if array[3] else shape, array[1], device=device)
                inputs.append(dense.T if array[3] else dense)
            else:
                name, text = part.split("=")
                attributes[name] = text if text.isalpha() and text not in ("true", "false") else json.loads(text)
        plan = ops.plan(winner["op"], inputs, attributes)
        assert (plan.variant, plan.settings) == (winner["variant"], winner["parameters"]), winner
