"""Models of published shapes with random bfloat16 weights, in transformers and as folders."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import metalloid
import torch
import transformers

SHARD_BYTES = 250_000_000
INDEX = "model.safetensors.index.json"


@dataclass
class Shape:
    architecture: str
    layers: int
    hidden: int
    mlp: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    is_tied: bool = True
    settings: dict[str, Any] = field(default_factory=dict)

    def config(self) -> Any:
        return transformers.AutoConfig.for_model(
            self.architecture,
            num_hidden_layers=self.layers,
            hidden_size=self.hidden,
            intermediate_size=self.mlp,
            num_attention_heads=self.heads,
            num_key_value_heads=self.kv_heads,
            head_dim=self.head_dim,
            vocab_size=self.vocabulary,
            tie_word_embeddings=self.is_tied,
            max_position_embeddings=32768,
            dtype="bfloat16",
            **self.settings,
        )

    def read_share(self) -> float:
        """Of the matrices, in one step. An embedding that is not also the head has only one row read."""
        layer = self.hidden * (3 * self.mlp + 2 * (self.heads + self.kv_heads) * self.head_dim)
        read = self.layers * layer + self.vocabulary * self.hidden
        return 1 if self.is_tied else read / (read + self.vocabulary * self.hidden)

    def cache_bytes(self, tokens: int) -> int:
        """The keys and values that a step attends to."""
        config = self.config()
        kept = [min(tokens, config.sliding_window) if "sliding" in kind else tokens for kind in config.layer_types]
        return int(sum(kept) * 2 * self.kv_heads * self.head_dim * torch.bfloat16.itemsize)


_QWEN3 = {"rope_theta": 1e6}
_GEMMA3 = {"sliding_window": 512, "query_pre_attn_scalar": 256}
SHAPES = {
    "qwen3-0.6b": Shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, settings=_QWEN3),
    "gemma-3-1b": Shape("gemma3_text", 26, 1152, 6912, 4, 1, 256, 262144, settings=_GEMMA3),
    "qwen3-8b": Shape("qwen3", 36, 4096, 12288, 32, 8, 128, 151936, is_tied=False, settings=_QWEN3),
    "tiny": Shape("qwen3", 2, 64, 128, 2, 1, 32, 1000, settings=_QWEN3),
}


def save(model: Any, folder: Path) -> None:
    """Several threads write shards, as `save_pretrained` is slow with 16 GB."""
    shards: dict[str, dict[str, Any]] = {}
    offset = 0
    for name, weight in model.named_parameters():
        shards.setdefault(f"model-{offset // SHARD_BYTES:05}.safetensors", {})[name] = weight.detach()
        offset += weight.nbytes

    def write(file: str) -> None:
        metalloid.save(folder / file, {name: weight.cpu() for name, weight in shards[file].items()})

    model.config.save_pretrained(folder)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, shards))
    files = {name: file for file, weights in shards.items() for name in weights}
    (folder / INDEX).write_text(json.dumps({"metadata": {"total_size": offset}, "weight_map": files}))


def make_peer(shape: Shape, folder: Path, device: str) -> Any:
    """Transformers' model with the folder's weights, which are made first if there are none."""
    torch.manual_seed(11)
    with torch.device(device):
        auto: Any = transformers.AutoModelForCausalLM
        model = auto.from_config(shape.config(), dtype=torch.bfloat16, attn_implementation="sdpa")
    model.eval().requires_grad_(False)
    if (folder / INDEX).exists():
        for file in folder.glob("*.safetensors"):
            for name, weight in metalloid.load_safetensors(file)[0].items():
                model.get_parameter(name).copy_(torch.from_dlpack(weight))
        return model
    for weight in model.parameters():
        # The norms' weights all start alike, which would hide a mix-up.
        if weight.ndim == 1:
            weight += 0.1 * torch.randn_like(weight)
    if shape.is_tied:
        # Otherwise an answer repeats one token, and proves little: a tied head favours the token that it is given, and
        # even attention makes all positions alike.
        model.model.embed_tokens.weight /= 10
        model.model.norm.weight += 9
        for layer in model.model.layers:
            layer.self_attn.q_norm.weight += 0.5
    save(model, folder)
    return model
