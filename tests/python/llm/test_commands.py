"""`generate` and `chat`, and downloads from a local stand-in for Hugging Face."""

import hashlib
import http.server
import json
import os
import pty
import signal
import socketserver
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import metalloid
import pytest
import text_folders
from text_folders import END, save_speaker, save_tokenizer

COMMIT = "1" * 40


def start(*arguments, module="metalloid", **options):
    environment = os.environ | {"PYTHONPATH": os.path.dirname(metalloid.__path__[0]), "PYTHONIOENCODING": "utf-8"}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-m", module, *map(str, arguments), "--device", "cpu"]
    # Tests that run in the background ignore SIGINT, and the command would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(command, env=environment, encoding="utf-8", **(pipes | options))
    finally:
        signal.signal(signal.SIGINT, previous)


def run(*arguments, status=0, typed=None, **options):
    """Gives standard output and standard error."""
    with start(*arguments, **options) as process:
        output, errors = process.communicate(typed, timeout=120)
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return output, errors


@pytest.fixture
def endless(tmp_path):
    save_speaker(tmp_path, "WXYZ", repeats=True, max_position_embeddings=1 << 20)
    return tmp_path


def test_generate(tmp_path):
    script = save_speaker(tmp_path, "é\x1b[2J\x9b\r\n!")
    output, errors = run("generate", tmp_path, "--system", "be brief", "hi")
    assert output == "é\\x1b[2J\\x9b\\x0d\n!\n"
    assert f"answer: {len(script) + 1} tokens, " in errors and "tokens/s" in errors

    output, errors = run("generate", tmp_path, "--raw", "--json", typed="\ufeffhi\r\n", module="metalloid.llm")
    answer = json.loads(output)
    assert (answer["text"], answer["tokens"], errors) == ("é\x1b[2J\x9b\r\n!", [*script, END], "")
    assert (answer["finish"], answer["prompt_tokens"]) == ("stop_token", 3)


def test_a_folder_with_no_tokenizer(tmp_path):
    model = text_folders.random_model()
    model.save(tmp_path)
    expected = " ".join(map(str, model.generate([1, 2, 3], 4)))
    assert run("generate", tmp_path, "[1, 2, 3]", "--max-tokens", 4, "--quiet") == (f"{expected}\n", "")
    assert "no tokenizer.json, so PROMPT must be ids" in run("generate", tmp_path, "hi", status=2)[1]
    assert "999" in run("generate", tmp_path, "1 999", status=2)[1]
    assert "no tokenizer.json" in run("chat", tmp_path, status=1)[1]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["./absent", "hi"], 1, "there is no folder './absent'"),
        (["./absent", "hi", "--top-p", "2"], 2, "--top-p: '2' is not"),
        (["./absent"], 2, "the prompt is empty"),
    ],
)
def test_mistakes(arguments, status, message):
    output, errors = run("generate", *arguments, status=status)
    assert output == ""
    assert errors.startswith("metalloid: error: ") and message in errors


def test_a_piped_chat(tmp_path):
    save_speaker(tmp_path, "WXYZ")
    output, _ = run(
        "chat", tmp_path, "--json", "--variable", "opening=assistant: ", typed="1\n\n2\n/clear\n3\n/exit\n4"
    )
    first, second, third = map(json.loads, output.splitlines())
    assert first["text"] == second["text"] == third["text"] == "WXYZ"
    assert second["reused_tokens"] >= first["prompt_tokens"] + 4
    assert third["prompt_tokens"] == first["prompt_tokens"]


@pytest.mark.parametrize("number", [signal.SIGPIPE, signal.SIGINT])
def test_an_answer_that_is_cut_short(endless, number):
    with start("generate", endless, "hi", "--max-tokens", 20_000, "--quiet") as process:
        assert process.stdout.read(4) == "WXYZ"
        if number == signal.SIGPIPE:
            process.stdout.close()
        else:
            process.send_signal(number)
            process.stdout.read()
        assert (process.stderr.read(), process.wait()) == ("", -number)


def test_ctrl_c_on_a_terminal_stops_only_the_reply(endless):
    keyboard, terminal = pty.openpty()
    with start("chat", endless, "--max-tokens", 20_000, stdin=terminal) as process:
        for line in (b"one\n", b"two\n"):
            os.write(keyboard, line)
            assert process.stdout.read(4) == "WXYZ"
            process.send_signal(signal.SIGINT)
            process.stdout.readline()
        os.write(keyboard, b"/exit\n")
        errors = process.stderr.read()
    os.close(keyboard)
    os.close(terminal)
    assert (process.returncode, errors.count("; stopped]"), errors.count(" cached)")) == (0, 2, 1), errors


def test_the_program_says_where_these_verbs_are(cli):
    assert "'chat' is in the Python package" in cli("chat model --help", status=2).stderr


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves the folders under `server.root` as the models of the owner "us"."""

    def do_GET(self):
        path = urlsplit(self.path).path
        _, _, name, *rest = f"{path}/".removeprefix("/api/models").split("/")
        folder = self.server.root / name
        if not name or not folder.is_dir():
            return self.answer(b"{}", 404, "RepoNotFound")
        files = {file.name: file.read_bytes() for file in folder.iterdir()}
        if rest[0] == "tree":
            listing = [
                {"type": "file", "path": k, "size": len(v), "oid": hashlib.sha1(v).hexdigest()}
                for k, v in files.items()
            ]
            return self.answer(json.dumps(listing).encode())
        if rest[0] != "resolve":
            siblings = [{"rfilename": file} for file in files]
            return self.answer(json.dumps({"id": f"us/{name}", "sha": COMMIT, "siblings": siblings}).encode())
        if name == "gated":
            return self.answer(b"{}", 403, "GatedRepo")
        self.server.fetched.add(rest[2])
        return self.answer(files[rest[2]])

    do_HEAD = do_GET

    def answer(self, body, status=200, error=""):
        self.send_response(status)
        headers = {"ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": COMMIT, "X-Error-Code": error}
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    pytest.importorskip("huggingface_hub")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.fetched, server.daemon_threads = tmp_path, set(), True
        for name in [name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_address[1]}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_name_is_downloaded_once(hub, monkeypatch):
    model = text_folders.random_model()
    folder = save_tokenizer(model.save(hub.root / "tiny", shards=2))
    needed = {file.name for file in folder.iterdir()}
    for name in ("pytorch_model.bin", "consolidated.safetensors"):
        (folder / name).write_text("large")
    arguments = ["generate", "us/tiny", "1", "--ids", "--max-tokens", 1]
    expected = f"{model.generate([1], 1)[0]}\n"
    output, errors = run(*arguments)
    assert (output, hub.fetched) == (expected, needed)
    assert "100%" in errors

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    output, errors = run(*arguments)
    assert output == expected and "%" not in errors


@pytest.mark.parametrize(
    ("name", "message"),
    [("other", "mamba"), ("gated", "us/gated is gated"), ("absent", "no folder 'us/absent', and Hugging Face has no")],
)
def test_a_name_is_refused_before_its_weights(hub, name, message):
    model = text_folders.random_model()
    model.save(hub.root / "gated")
    model.save(hub.root / "other", config=model.config | {"model_type": "mamba"})
    assert message in run("generate", f"us/{name}", "1", status=1)[1]
    assert "model.safetensors" not in hub.fetched


@pytest.mark.slow
def test_a_real_model_by_name(smollm):
    typed = "My name is Ada. What is the capital of France?\nWhat is my name?\n"
    output, errors = run("chat", "HuggingFaceTB/SmolLM2-135M-Instruct", "--max-tokens", 30, typed=typed)
    assert "Paris" in output and errors.count("answer: ") == 2 and "cached" in errors
