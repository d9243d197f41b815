"""Finding the backend, the example repository, instances, warm-up and reloading."""

import json
import os
import shutil
import subprocess
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from serving import Refusal, Server, describe, random

from scripts import triton_server
from tests.conftest import device_ids

SHIFT = """kernel void shift(device const float* x, device float* y, uint i [[thread_position_in_grid]]) {{
  y[i] = x[i] + {};
}}"""


def check_examples(server, root):
    shutil.copytree(root / "examples/triton", server.repository, dirs_exist_ok=True)
    for model in ["saxpy", "chain"]:
        server.http.official.load_model(model)
    x = random(3, 100)
    weights = np.exp(x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6))
    for client in [server.http, server.grpc]:
        result = client.infer("chain", x=x).as_numpy("probabilities")
        np.testing.assert_allclose(result, weights / weights.sum(1, keepdims=True), rtol=1e-5)
        np.testing.assert_array_equal(client.infer("saxpy", x=x[0], y=x[1]).as_numpy("z"), 2 * x[0] + x[1])


def test_the_example_repository_as_the_manual_uses_it(server, root):
    check_examples(server, root)
    manual = (root / "docs/triton.md").read_text()
    connection = HTTPConnection(server.address("http"))
    connection.request("POST", "/v2/models/saxpy/infer", manual.split("/saxpy/infer -d '")[1].split("'")[0])
    answer = connection.getresponse().read().decode()
    connection.close()
    assert json.loads(answer)["outputs"][0]["data"] == [12, 24, 36] and answer in manual


def test_the_server_listens_on_loopback_alone(server):
    process = Path(f"/proc/{server.process.pid}")
    own = {os.path.realpath(link).rpartition("/")[2] for link in process.glob("fd/*")}
    rows = [line.split() for table in process.glob("net/tcp*") for line in table.read_text().splitlines()[1:]]
    listening = [row[1].split(":") for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]
    assert {int(port, 16) for _, port in listening} == set(server.ports.values())
    assert all(address.endswith("0100007F") for address, _ in listening)


def test_a_copy_in_a_models_folder_and_a_broken_model_at_the_start(tmp_path, root):
    for name, source in [("good", SHIFT.format(1)), ("broken", SHIFT.format("oops"))]:
        (tmp_path / "models" / name / "1").mkdir(parents=True)
        (tmp_path / "models" / name / "config.pbtxt").write_text(describe("x:FP32[1]", "y:FP32[1]"))
        (tmp_path / "models" / name / "1/model.metal").write_text(source)
    shutil.copy(triton_server.BACKEND, tmp_path / "models/good")
    (tmp_path / "backends/metalloid").mkdir(parents=True)
    shutil.copy(triton_server.BACKEND, tmp_path / "models/broken")
    with Server(
        tmp_path, "--load-model=*", "--exit-on-error=false", f"--backend-directory={tmp_path}/backends"
    ) as server:
        assert server.http.infer("good", x=np.float32([1])).as_numpy("y") == [2]
        reasons = {each["name"]: each.get("reason") for each in server.http.official.get_model_repository_index()}
        assert "undeclared identifier 'oops'" in reasons["broken"]


@pytest.mark.slow
def test_an_install_that_was_moved(tmp_path, root):
    subprocess.run(["cmake", "--install", root / "build", "--prefix", tmp_path / "first"], check=True)
    prefix = (tmp_path / "first").rename(tmp_path / "second")
    [folder] = prefix.glob("lib*/triton/metalloid")
    (tmp_path / "backends").mkdir()
    (tmp_path / "backends/metalloid").symlink_to(folder)
    with Server(tmp_path, f"--backend-directory={tmp_path}/backends") as server:
        check_examples(server, root)
        with open(f"/proc/{server.process.pid}/maps") as maps:
            assert str(folder.parents[1] / "libmetalloid.so") in maps.read()


def test_instances_on_every_device_give_the_same_answers(server):
    groups = "instance_group { kind: KIND_CPU count: 2 }"
    if any(each.startswith("cuda") for each in device_ids()):
        groups += " instance_group { kind: KIND_GPU count: 2 }"
    model = server.load(describe("x:FP32[-1]", "y:FP32[-1]", extra=groups, device=None), SHIFT.format(1))
    xs = [random(1 + i * 100) for i in range(64)]
    for x, result in zip(xs, server.grpc.together(model, [{"x": x} for x in xs]), strict=True):
        np.testing.assert_array_equal(result.as_numpy("y"), x + 1)
    assert server.launches(model) == 64


def test_warm_up_runs_the_model_before_it_is_ready(server, device):
    def load(data):
        sample = f'inputs {{ key: "ids" value {{ data_type: TYPE_INT32 dims: 4 {data}: true }} }}'
        extra = f'max_batch_size: 4 model_warmup {{ name: "first" batch_size: 2 count: 2 {sample} }}'
        config = describe("ids:INT32[4]", "y:FP32[4,2]", {"op": "embedding"}, extra, device)
        return server.load(config, files={"weight.npy": random(3, 2)})

    assert server.launches(load("zero_data")) == 2
    with pytest.raises(Refusal, match="failed to run warmup sample 'first': embedding"):
        load("random_data")


def test_reloading_reads_the_files_again(server, client, device):
    config, x = describe("x:FP32[1]", "y:FP32[1]", device=device), np.float32([10])
    model = server.load(config, '#include "shift.h"\n' + SHIFT.format("N"), {"shift.h": "#define N 1"})
    assert client.infer(model, x=x).as_numpy("y") == [11]
    server.load(config, files={"shift.h": "#define N 2"}, name=model)
    assert client.infer(model, x=x).as_numpy("y") == [12]

    client.official.unload_model(model)
    server.load(config, SHIFT.format(3), name=model)
    assert client.infer(model, x=x).as_numpy("y") == [13]


def test_a_reload_that_fails_keeps_the_old_model(tmp_path):
    # Afterwards the server counts the failed model as live, and would wait for it as it stops.
    server, config = Server(tmp_path, "--exit-timeout-secs=0"), describe("x:FP32[1]", "y:FP32[1]")
    try:
        model = server.load(config, SHIFT.format(1))
        with pytest.raises(Refusal, match="undeclared identifier 'oops'"):
            server.load(config, SHIFT.format("oops"), name=model)
        assert server.grpc.infer(model, x=np.float32([10])).as_numpy("y") == [11]
    finally:
        server.stop()
