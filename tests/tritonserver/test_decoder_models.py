"""Models that are a decoder, against a reference in NumPy."""

import copy
import json
import queue
import time
from http.client import HTTPConnection

import model_folders
import numpy as np
import pytest
from serving import Client, Refusal, describe

REFERENCE = model_folders.random_model("llama", max_position_embeddings=1 << 20)
TYPES = {"temperature": np.float32, "top_p": np.float32, "seed": np.uint64}
GATHER = {"batch_delay_microseconds": 500_000}
# It would take minutes.
ENDLESS = {"input_ids": [1], "max_tokens": 1_000_000}


def load(server, device="cpu", parameters=None, extra="", name=None, weights=REFERENCE):
    name = server.write(describe(parameters=parameters, extra=extra, device=device), name=name)
    weights.save(server.repository / name / "1")
    server.grpc.official.load_model(name)
    return name


def arrays(request):
    return {name: np.atleast_1d(np.array(value, TYPES.get(name, np.int32))) for name, value in request.items()}


class Stream:
    """One request, on a gRPC stream of its own. Unless told otherwise, no token stops it."""

    def __init__(self, server, model, **request):
        self.client, self.responses = Client(server, "grpc"), queue.Queue()
        self.client.official.start_stream(lambda result, error: self.responses.put(error or result))
        self.client.official.async_stream_infer(model, self.client.tensors(arrays({"stop_tokens": []} | request)))
        self.reason = ""

    def next(self):
        response = self.responses.get(timeout=60)
        if isinstance(response, Refusal):
            self.client.official.close()
            raise response
        self.reason = response.as_numpy("finish_reason")[0].decode()
        [token] = response.as_numpy("output_ids").tolist()
        return token

    def rest(self):
        tokens = []
        while not self.reason:
            tokens.append(self.next())
        self.client.official.close()
        return tokens

    def cancel(self):
        self.client.official.stop_stream(cancel_requests=True)
        self.client.official.close()


def wait_for_failures(server, model, count):
    deadline = time.monotonic() + 30
    while server.statistics(model)["inference_stats"]["fail"]["count"] != count:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_folder_streams_tokens_with_no_more_configuration(server, device):
    model, prompt = load(server, device), REFERENCE.prompt(9)
    expected = REFERENCE.generate(prompt, 12)
    stream = Stream(server, model, input_ids=prompt, max_tokens=12)
    assert (stream.rest(), stream.reason) == (expected, "max_tokens")
    stream = Stream(server, model, input_ids=prompt, stop_tokens=[expected[4]])
    assert (stream.rest(), stream.reason) == (expected[: expected.index(expected[4]) + 1], "stop_token")


def test_tokens_stream_over_http_as_events(server):
    model, prompt = load(server), REFERENCE.prompt(5)
    connection = HTTPConnection(server.address("http"))
    connection.request(
        "POST", f"/v2/models/{model}/generate_stream", json.dumps({"input_ids": prompt, "max_tokens": 4})
    )
    events = [json.loads(line[6:]) for line in connection.getresponse() if line.startswith(b"data: ")]
    connection.close()
    assert [event["output_ids"] for event in events] == REFERENCE.generate(prompt, 4)
    assert [event["finish_reason"] for event in events] == ["", "", "", "max_tokens"]


def test_a_model_that_is_not_decoupled_answers_at_once(server, client):
    sample = 'inputs { key: "input_ids" value { data_type: TYPE_INT32 dims: 3 zero_data: true } }'
    warm_up = f"model_warmup {{ batch_size: 1 {sample} }}"
    model = load(server, "cpu", {"token_limit": 6}, "model_transaction_policy { decoupled: false } " + warm_up)
    prompt = REFERENCE.prompt(7)
    result = client.infer(model, **arrays({"input_ids": prompt, "stop_tokens": []}))
    assert result.as_numpy("output_ids").tolist() == REFERENCE.generate(prompt, 6)
    assert server.launches(model) == 2


def test_requests_that_arrive_together_are_one_batch_and_bad_ones_fail_alone(server, device):
    model = load(server, device, GATHER | {"token_limit": 100})
    prompts = [REFERENCE.prompt(length) for length in [3, 17, 8]]
    good = [Stream(server, model, input_ids=prompt, max_tokens=len(prompt)) for prompt in prompts]
    bad = [
        (Stream(server, model, **{"input_ids": [1]} | request), message)
        for request, message in [
            ({"input_ids": [1, 10**9]}, "1000000000"),
            ({"input_ids": [-1]}, "-1"),
            ({"input_ids": []}, "prompt"),
            ({"input_ids": [1] * 1_100_000}, "context"),
            ({"max_tokens": 101}, "expected 1 to 100 for 'max_tokens'"),
            ({"max_tokens": 0}, "expected 1 to 100 for 'max_tokens'"),
            ({"temperature": np.nan}, "temperature"),
            ({"top_p": 0}, "top_p"),
            ({"stop_tokens": [1] * 1025}, "at most 1024 'stop_tokens'"),
        ]
    ]
    for stream, message in bad:
        with pytest.raises(Refusal, match=message):
            stream.next()
    assert [stream.rest() for stream in good] == [REFERENCE.generate(prompt, len(prompt)) for prompt in prompts]
    assert (server.launches(model), server.statistics(model)["inference_count"]) == (1, 3)


def test_a_sequence_whose_logits_are_not_finite_fails_alone(server, device):
    prompt, doomed = REFERENCE.prompt(5), REFERENCE.prompt(9)
    requests = [{"input_ids": prompt, "max_tokens": 12} | each for each in [{}, {"temperature": 2, "seed": 1}]]
    sound = load(server, device)
    expected = [Stream(server, sound, **request).rest() for request in requests]
    # Only the doomed sequence meets this token, after a few steps.
    start = REFERENCE.generate(doomed, 4)
    assert start[-1] not in [*prompt, *doomed, *start[:-1], *expected[0], *expected[1]]
    damaged = copy.deepcopy(REFERENCE)
    damaged.tensors["model.embed_tokens.weight"][start[-1]] = np.nan

    model = load(server, device, GATHER, weights=damaged)
    bad, *good = (Stream(server, model, **request) for request in [{"input_ids": doomed}, *requests])
    assert [bad.next() for _ in start] == start
    with pytest.raises(Refusal, match="not finite"):
        bad.next()
    assert [stream.rest() for stream in good] == expected


def test_a_long_prompt_is_not_batched_with_short_ones(server):
    model = load(server, "cpu", GATHER)
    streams = [Stream(server, model, input_ids=[1] * length, max_tokens=1) for length in [1, 1025, 1000]]
    assert [len(stream.rest()) for stream in streams] == [1, 1, 1]
    assert sorted(each["batch_size"] for each in server.statistics(model)["batch_stats"]) == [1, 2]


def test_each_request_has_its_own_sampling(server, device):
    model, prompt = load(server, device, GATHER), REFERENCE.prompt(6)
    settings = [{"seed": 1}, {"seed": 1}, {"seed": 2}, {}, {}, {"top_k": 1}, {"top_p": 1e-6}]
    streams = [Stream(server, model, input_ids=prompt, max_tokens=16, temperature=2, **each) for each in settings]
    first, same, other, fresh, fresh_again, top_k, top_p = (stream.rest() for stream in streams)
    assert first == same == Stream(server, model, input_ids=prompt, max_tokens=16, temperature=2, seed=1).rest()
    assert first != other and fresh != fresh_again
    assert top_k == top_p == REFERENCE.generate(prompt, 16)


def test_a_long_answer_does_not_hold_up_others_and_can_be_cancelled(server, device):
    model, prompt = load(server, device, {"max_sequences": 2}), REFERENCE.prompt(4)
    long = Stream(server, model, **ENDLESS)
    long.next()
    assert Stream(server, model, input_ids=prompt, max_tokens=5).rest() == REFERENCE.generate(prompt, 5)

    # With both places taken, a third waits until one is given up.
    second = Stream(server, model, **ENDLESS)
    second.next()
    third = Stream(server, model, input_ids=prompt, max_tokens=5)
    with pytest.raises(queue.Empty):
        third.responses.get(timeout=0.2)
    long.cancel()
    assert third.rest() == REFERENCE.generate(prompt, 5)
    second.cancel()
    wait_for_failures(server, model, 2)


def test_a_dropped_http_connection_cancels_its_answer(server):
    model = load(server)
    connection = HTTPConnection(server.address("http"))
    request = ENDLESS | {"stop_tokens": []}
    connection.request("POST", f"/v2/models/{model}/generate_stream", json.dumps(request))
    with connection.getresponse() as response:
        assert b"output_ids" in response.readline()
    connection.close()
    wait_for_failures(server, model, 1)


def test_an_answer_outlives_a_reload(server, device):
    model, prompt = load(server, device, GATHER), REFERENCE.prompt(4)
    stream = Stream(server, model, input_ids=prompt, max_tokens=40)
    time.sleep(0.1)
    load(server, device, {"token_limit": 3}, name=model)
    assert stream.rest() == REFERENCE.generate(prompt, 40)
    assert Stream(server, model, input_ids=prompt).rest() == REFERENCE.generate(prompt, 3)


@pytest.mark.parametrize(
    ("parameters", "extra", "message"),
    [
        ({"bits": 3}, "", "'bits' must be one of"),
        ({"max_sequences": 1025}, "", "from 1 to 1024"),
        ({"dtype": "half"}, "", "expected a type such as float16"),
        ({"grid": 1}, "", "'grid' means nothing to a decoder"),
        ({}, 'input { name: "input_ids" data_type: TYPE_INT64 dims: -1 }', "'input_ids' is TYPE_INT32"),
        ({}, 'input { name: "text" data_type: TYPE_STRING dims: 1 }', "no input 'text'"),
    ],
)
def test_a_configuration_is_checked_as_it_loads(server, parameters, extra, message):
    with pytest.raises(Refusal, match=message):
        load(server, "cpu", parameters, extra)
