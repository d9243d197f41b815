"""The decoder beside transformers, on random bfloat16 weights of published shapes. A wrong result exits with 1."""

import argparse
import gc
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import metalloid
import metalloid.llm
import numpy as np
import torch
import transformers
from llm_memory import peak_growth
from llm_models import SHAPES, make_peer

from ops import H100_ROOF

PROMPT_TOKENS = 32
NEW_TOKENS = 128
LONG_CONTEXT = 4096
PREFILL_TOKENS = 2048
BATCH = 8
# Past Gemma's sliding window.
COMPARED_PROMPT = 600
COMPARED_ANSWER = 64
# Our error may be this many times that of transformers in bfloat16.
ERROR_RATIO = 1.5
MIB = 1 << 20

PARTS = ["decode", "long", "batch", "sampling", "prefill", "eager", "compiled", "agreement", "4bit", "memory"]


def report(label: str, text: str) -> None:
    print(f"  {label:30} {text}", flush=True)


class Benchmark:
    def __init__(self, name: str, folder: Path, arguments: argparse.Namespace) -> None:
        self.shape = SHAPES[name]
        self.folder = folder
        self.device: str = arguments.device
        self.roof: float = arguments.roof
        self.samples: int = arguments.samples
        self.rng = np.random.default_rng(11)
        self.peer = make_peer(self.shape, folder, self.device)

    def prompt(self, length: int) -> list[int]:
        return [int(token) for token in self.rng.integers(self.shape.vocabulary, size=length)]

    def seconds(self, call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def median(self, measure: Callable[[], float]) -> float:
        """The first measurement compiles the kernels, and is left out."""
        measure()
        return statistics.median(measure() for _ in range(self.samples))

    def load(self, bits: int | None = None) -> metalloid.llm.Model:
        start = time.perf_counter()
        model = metalloid.llm.load(self.folder, device=self.device, bits=bits)
        metalloid.synchronize()
        seconds = time.perf_counter() - start
        report(f"load at {bits or 16} bits", f"{seconds:8.2f} s, {model.weight_bytes / MIB:.0f} MiB")
        return model

    def weigh(self, bits: int = 0) -> None:
        """In a new process, so the driver's count has its CUDA context and code, and nothing left from earlier work."""
        command = [
            sys.executable,
            str(Path(__file__).with_name("llm_memory.py")),
            str(self.folder),
            self.device,
            str(bits),
        ]
        printed: list[str] = []
        driver = peak_growth(
            lambda: -torch.cuda.mem_get_info()[0] if self.device == "cuda" else 0,
            lambda: printed.extend(subprocess.check_output(command, text=True).split()),
        )
        needed, pool = map(int, printed)
        figures = [f"{needed / MIB:8.0f} MiB of weights and cache"]
        figures.append(f"the pool has {(pool - needed) / MIB:.0f} MiB more ({pool / needed - 1:.1%})")
        if driver:
            figures.append(f"the process {(driver - pool) / MIB:.0f} MiB more than that")
        report(f"peak memory at {bits or 16} bits", "; ".join(figures))

    def report_steps(self, label: str, model: metalloid.llm.Model, step: float, context: int, batch: int = 1) -> None:
        read = model.weight_bytes * self.shape.read_share() + batch * self.shape.cache_bytes(context)
        report(
            label,
            f"{batch / step:8.0f} tokens/s, {step * 1e6:.0f} us a step, {read / step / self.roof:.0%} of the roof",
        )

    def decode(self, label: str, model: metalloid.llm.Model, batch: int = 1, **settings: Any) -> None:
        prompts = [self.prompt(PROMPT_TOKENS) for _ in range(batch)]
        seconds = self.median(
            lambda: self.seconds(lambda: model.generate(prompts, NEW_TOKENS, stop_tokens=[], **settings))
        )
        self.report_steps(label, model, seconds / NEW_TOKENS, PROMPT_TOKENS + NEW_TOKENS // 2, batch)

    def decode_far(self, model: metalloid.llm.Model) -> None:
        prompt = self.prompt(LONG_CONTEXT)

        def step() -> float:
            times = [time.perf_counter() for _ in model.stream(prompt, NEW_TOKENS, stop_tokens=[])]
            return (times[-1] - times[0]) / (len(times) - 1)

        self.report_steps(f"decode after {LONG_CONTEXT}", model, self.median(step), LONG_CONTEXT + NEW_TOKENS // 2)

    def prefill(self, model: metalloid.llm.Model) -> None:
        prompt = self.prompt(PREFILL_TOKENS)
        ids = torch.tensor([prompt], device=self.device)
        ours = self.median(lambda: self.seconds(lambda: model.generate(prompt, 1)))
        theirs = self.median(lambda: self.seconds(lambda: self.peer(ids, logits_to_keep=1).logits.argmax()))
        report(
            f"prefill of {PREFILL_TOKENS}",
            f"{ours * 1e3:8.1f} ms, transformers {theirs * 1e3:.1f}: {theirs / ours:.2f}x",
        )

    def decode_with_peer(self, is_compiled: bool) -> None:
        ids = torch.tensor([self.prompt(PROMPT_TOKENS)], device=self.device)
        settings = {"cache_implementation": "static"} if is_compiled else {"disable_compile": True}

        # Eager steps are slow and alike, so a few serve. The warm-up has the same lengths, as cuDNN plans for each.
        count = NEW_TOKENS if is_compiled else NEW_TOKENS // 8

        def generate() -> None:
            self.peer.generate(ids, max_new_tokens=count, do_sample=False, eos_token_id=None, **settings)

        seconds = self.median(lambda: self.seconds(generate))
        report(f"transformers, {'compiled' if is_compiled else 'eager'}", f"{count / seconds:8.0f} tokens/s")

    def agrees(self, model: metalloid.llm.Model) -> bool:
        """Transformers in float32 reads our answer, and judges us and itself in bfloat16. The peer stays float32."""
        prompt = self.prompt(COMPARED_PROMPT)
        answer = model.generate(prompt, COMPARED_ANSWER, stop_tokens=[])
        tokens = prompt + answer[:-1]
        ids = torch.tensor([tokens], device=self.device)
        ours = torch.from_dlpack(model.logits(tokens))
        theirs = self.peer(ids).logits[0].float()
        exact = self.peer.float()(ids).logits[0]
        error, peer_error = (float((logits - exact).square().mean().sqrt()) for logits in (ours, theirs))

        last = exact[-COMPARED_ANSWER:]
        choices = [torch.tensor(answer, device=self.device), theirs[-COMPARED_ANSWER:].argmax(1)]
        shortfall, peer_shortfall = (last.amax(1) - last.gather(1, chosen[:, None])[:, 0] for chosen in choices)
        # Rounding may swap two logits whose gap is within four standard deviations of its error.
        allowed = 4 * 2**0.5 * ERROR_RATIO * peer_error
        are_logits_right = error <= ERROR_RATIO * peer_error
        are_tokens_right = bool(shortfall.max() <= allowed)
        report(
            "logits' RMS error",
            f"{error:8.4f}, transformers {peer_error:.4f}, in a spread of {exact.std():.2f}"
            + ("" if are_logits_right else "  WRONG"),
        )
        report(
            "greedy tokens as in float32",
            f"{(shortfall == 0).sum():8} of {len(answer)}, transformers {(peer_shortfall == 0).sum()}; "
            f"{len(set(answer))} distinct; the worst is {shortfall.max():.4f} below the best"
            + ("" if are_tokens_right else "  WRONG"),
        )
        return are_logits_right and are_tokens_right

    def run(self, parts: list[str]) -> bool:
        model = self.load()
        if "decode" in parts:
            self.decode("decode", model)
        if "long" in parts:
            self.decode_far(model)
        if "batch" in parts:
            self.decode(f"decode, batch of {BATCH}", model, BATCH)
        if "sampling" in parts:
            self.decode("decode, top-k 20, top-p 0.95", model, temperature=0.6, top_k=20, top_p=0.95, seed=1)
            self.decode("decode, top-p 0.9", model, temperature=1, top_p=0.9, seed=1)
        if "prefill" in parts:
            self.prefill(model)
        if "eager" in parts:
            self.decode_with_peer(is_compiled=False)
        if "compiled" in parts:
            self.decode_with_peer(is_compiled=True)
        is_right = "agreement" not in parts or self.agrees(model)
        if "4bit" in parts:
            self.decode("decode at 4 bits", self.load(4))
        if "memory" in parts:
            self.weigh()
            if "4bit" in parts:
                self.weigh(4)
        return is_right


def main() -> int:
    has_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(SHAPES)}; by default, all but tiny on a GPU")
    usual = [part for part in PARTS if part != "compiled"]
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=usual, help="by default, all but compiled")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if has_gpu else "cpu")
    parser.add_argument("--samples", type=int, default=3, help="of each time, whose median is shown")
    parser.add_argument("--roof", type=float, default=H100_ROOF, help="of the memory, in bytes a second")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the models' folders here, and use them again")
    arguments = parser.parse_args()
    if not set(arguments.models) <= set(SHAPES):
        parser.error(f"the models are {', '.join(SHAPES)}")

    peer = f"transformers {transformers.__version__} with PyTorch {torch.__version__}"
    print(f"{metalloid.Device(arguments.device).name}, bfloat16; the peer is {peer}")
    print(
        f"Decoding is timed on the wall clock, for a whole call: {PROMPT_TOKENS} tokens in and {NEW_TOKENS} out. "
        f"After {LONG_CONTEXT}, it is from the first token to the last."
    )
    results = []
    for name in arguments.models or [name for name in SHAPES if (name == "tiny") == (arguments.device == "cpu")]:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            results.append(Benchmark(name, Path(arguments.keep or scratch) / name, arguments).run(arguments.parts))
        gc.collect()
        torch.cuda.empty_cache()
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
