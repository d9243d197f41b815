"""The decoder on the CPU beside llama.cpp, at 16 bits and at 4, on equal threads."""

import argparse
import json
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import gguf
import metalloid
import metalloid.llm
import numpy as np

TARGET = 0.9
INSTALLED_PEER = Path(__file__).parent.parent / ".deps/llama/bin/llama-bench"
# The peer's formats that each of ours is compared with. The fastest counts.
FORMATS = {None: ("F16", "BF16"), 4: ("Q4_0",)}


class Speed(NamedTuple):
    """In tokens a second."""

    prefill: float
    decode: float


def write_gguf(folder: Path, kind: str, path: Path) -> None:
    """For timing only: it has no tokenizer, and the rows of the queries and keys stay in transformers' order."""
    config = json.loads((folder / "config.json").read_text())
    if config["model_type"] != "llama":
        sys.exit(f"{folder} is a {config['model_type']} model, and only a llama can be converted")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for file in sorted(folder.glob("*.safetensors")):
        for name, tensor in metalloid.load_safetensors(file, "cpu")[0].items():
            stored = gguf.GGMLQuantizationType[kind if tensor.ndim == 2 else "F32"]
            data = gguf.quantize(np.asarray(tensor.astype("float32")), stored)
            writer.add_tensor(names.get_name(name, (".weight", ".bias")), data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_peer(file: Path, threads: int, options: argparse.Namespace) -> Speed:
    flags = {"-m": file, "-t": threads, "-p": options.prompt, "-n": options.tokens}
    flags |= {"--flash-attn": 1, "--n-gpu-layers": 0, "--repetitions": 1, "--output": "json"}
    command = [options.llama_bench, *(str(word) for pair in flags.items() for word in pair)]
    prefill, decode = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return Speed(prefill["avg_ts"], decode["avg_ts"])


def time_ours(model: metalloid.llm.Model, options: argparse.Namespace) -> Speed:
    """By the wall clock, with the work of starting a generation. As in the peer, decoding starts with no context."""
    prompt = np.random.default_rng(0).integers(model.vocabulary, size=options.prompt).tolist()

    def seconds(ids: list[int], tokens: int) -> float:
        start = time.perf_counter()
        model.generate(ids, tokens, stop_tokens=[])
        return time.perf_counter() - start

    return Speed(options.prompt / seconds(prompt, 1), options.tokens / seconds(prompt[:1], options.tokens))


def median(samples: list[Speed]) -> Speed:
    return Speed(*map(statistics.median, zip(*samples, strict=True)))


def compare(bits: int | None, scratch: Path, options: argparse.Namespace) -> None:
    model = metalloid.llm.load(options.model, "cpu", bits=bits)
    threads = model.device.compute_units
    files = {kind: scratch / f"{kind}.gguf" for kind in FORMATS[bits]}
    for kind, file in files.items():
        write_gguf(model.folder, kind, file)
    time_ours(model, options)  # Compiles the kernels.

    our_samples = []
    peer_samples: dict[str, list[Speed]] = {kind: [] for kind in files}
    for _ in range(options.samples):
        our_samples.append(time_ours(model, options))
        for kind, file in files.items():
            peer_samples[kind].append(time_peer(file, threads, options))

    ours = median(our_samples)
    peers = {f"llama.cpp {kind}": median(samples) for kind, samples in peer_samples.items()}
    ratios = Speed(*(own / max(others) for own, *others in zip(ours, *peers.values(), strict=True)))
    print(f"{f'{bits or 16} bits, {threads} threads':<20}{'prefill':>10}{'decode':>10}")
    for name, speed in {"Metalloid": ours, **peers}.items():
        print(f"{name:<20}{speed.prefill:10.1f}{speed.decode:10.1f}  tokens/s")
    verdict = "met" if ratios.decode >= TARGET else "missed"
    if options.llama_bench == INSTALLED_PEER and platform.machine() == "x86_64":
        verdict = "not judged, as conda-forge's build uses no AVX"
    print(f"{'ratio':<20}{ratios.prefill:10.2f}{ratios.decode:10.2f}  target {TARGET} {verdict}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama's name or folder")
    parser.add_argument("--llama-bench", type=Path, default=INSTALLED_PEER, help="the peer's program")
    parser.add_argument("--prompt", type=int, default=128, help="tokens of prefill")
    parser.add_argument("--tokens", type=int, default=64, help="tokens to decode")
    parser.add_argument("--samples", type=int, default=3)
    options = parser.parse_args()
    if not options.llama_bench.is_file():
        parser.error(f"there is no {options.llama_bench}: run scripts/setup llama.cpp, or give --llama-bench")
    with tempfile.TemporaryDirectory() as scratch:
        for bits in FORMATS:
            compare(bits, Path(scratch), options)


if __name__ == "__main__":
    main()
