"""Small random decoders as Hugging Face folders, and their logits in float64. It needs only NumPy.

    python3 tests/model_folders.py FOLDER [FAMILY]

writes one, and prints a prompt and its greedy tokens as JSON.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

FAMILIES = ["llama", "qwen2", "qwen3", "gemma3_text"]
FULL, SLIDING = "full_attention", "sliding_attention"
# NumPy has no bfloat16, so uint16 stands for it.
TYPE_NAMES = {"float64": "F64", "float32": "F32", "float16": "F16", "uint16": "BF16", "uint32": "U32", "int8": "I8"}

# In the form of transformers 4.
COMMON = {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "rope_theta": 5000.0,
    "eos_token_id": None,
}
PARTICULAR = {
    "llama": {"architectures": ["LlamaForCausalLM"], "tie_word_embeddings": False},
    "qwen2": {"architectures": ["Qwen2ForCausalLM"], "tie_word_embeddings": True},
    "qwen3": {"architectures": ["Qwen3ForCausalLM"], "tie_word_embeddings": False, "head_dim": 32},
    "gemma3_text": {
        "architectures": ["Gemma3ForCausalLM"],
        "tie_word_embeddings": True,
        "head_dim": 32,
        "query_pre_attn_scalar": 24,
        "rope_local_base_freq": 200.0,
        "sliding_window": 8,
        "sliding_window_pattern": 2,
    },
}


def stored(values, dtype):
    if dtype != "bfloat16":
        return values.astype(dtype)
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)


def real(array):
    if array.dtype == np.uint16:
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float64)


def write_safetensors(path, tensors):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, array in tensors.items():
        span = [end, end + array.nbytes]
        header[name] = {"dtype": TYPE_NAMES[array.dtype.name], "shape": array.shape, "data_offsets": span}
        end += array.nbytes
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for array in tensors.values():
            file.write(array.tobytes())


def head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def layer_types(config):
    layers = range(config["num_hidden_layers"])
    if "layer_types" in config:
        return config["layer_types"]
    if config["model_type"] == "gemma3_text":
        return [SLIDING if (i + 1) % config["sliding_window_pattern"] else FULL for i in layers]
    return [SLIDING if config.get("use_sliding_window") and i >= config["max_window_layers"] else FULL for i in layers]


def as_version_5(config):
    config = config | ({} if config["model_type"] == "llama" else {"layer_types": layer_types(config)})
    scaling = dict(config.pop("rope_scaling", None) or {})
    rope = {"rope_type": scaling.pop("type", "default"), "rope_theta": config.pop("rope_theta")} | scaling
    if config["model_type"] == "gemma3_text":
        rope = {FULL: rope, SLIDING: {"rope_type": "default", "rope_theta": config.pop("rope_local_base_freq")}}
        del config["sliding_window_pattern"]
    return config | {"rope_parameters": rope}


def rotation(size, theta, scaling):
    """The frequency of each pair, and the factor of the sines and cosines."""
    pairs = np.arange(size // 2)
    frequencies = theta ** (-2.0 * pairs / size)
    kind = scaling.get("rope_type", scaling.get("type", "default"))
    factor, original = scaling.get("factor", 1), scaling.get("original_max_position_embeddings")
    kept, gain = 0, 1
    if kind == "llama3":
        turns = original * frequencies / (2 * np.pi)
        kept = np.interp(turns, [scaling["low_freq_factor"], scaling["high_freq_factor"]], [0, 1])
    elif kind == "yarn":
        turns = np.array([scaling.get("beta_fast", 32), scaling.get("beta_slow", 1)])
        fast, slow = size / 2 * np.log(original / (2 * np.pi * turns)) / np.log(theta)
        kept = np.interp(pairs, [max(np.floor(fast), 0), min(np.ceil(slow), size - 1)], [1, 0])
        gain = scaling.get("attention_factor", 1 + 0.1 * np.log(factor))
    return frequencies * (kept + (1 - kept) / factor), gain


@dataclass
class RandomModel:
    config: dict
    tensors: dict
    dtype: str

    def save(self, folder, shards=1, config=None):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config or self.config, indent=2))
        if shards == 1:
            write_safetensors(folder / "model.safetensors", self.tensors)
            return folder
        places = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(self.tensors)}
        for shard in set(places.values()):
            write_safetensors(folder / shard, {k: v for k, v in self.tensors.items() if places[k] == shard})
        (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
        return folder

    def quantized(self, bits=4, group_size=64, overrides=None):
        """In MLX's format. `overrides` gives a module settings of its own, or False to leave it as it is."""
        usual = {"bits": bits, "group_size": group_size}
        tensors = dict(self.tensors)
        for name, array in self.tensors.items():
            module = name.removesuffix(".weight")
            settings = (overrides or {}).get(module, usual)
            if array.ndim == 2 and settings and array.shape[1] % settings["group_size"] == 0:
                parts = quantize(real(array), settings["bits"], settings["group_size"], self.dtype)
                tensors |= {f"{module}.{key}": part for key, part in parts.items()}
        settings = usual | (overrides or {})
        return RandomModel(
            self.config | {"quantization": settings, "quantization_config": settings}, tensors, self.dtype
        )

    def weight(self, module):
        values = self.tensors[f"{module}.weight"]
        if f"{module}.scales" not in self.tensors:
            return real(values)
        bits = self.config["quantization"].get(module, self.config["quantization"])["bits"]
        scales, offsets = (real(self.tensors[f"{module}.{key}"])[..., None] for key in ("scales", "biases"))
        levels = (values[..., None] >> np.arange(0, 32, bits)) & (2**bits - 1)
        return (levels.reshape(*scales.shape[:2], -1) * scales + offsets).reshape(len(values), -1)

    def logits(self, tokens):
        x = self.weight("model.embed_tokens")[np.asarray(tokens)]
        if self._gemma:
            x *= real(stored(np.sqrt([self.config["hidden_size"]]), self.dtype))
        for i, kind in enumerate(layer_types(self.config)):
            layer = f"model.layers.{i}"
            change = self._attend(self._norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn", kind == SLIDING)
            if self._gemma:
                x = x + self._norm(change, f"{layer}.post_attention_layernorm")
                change = self._mlp(self._norm(x, f"{layer}.pre_feedforward_layernorm"), f"{layer}.mlp")
                x = x + self._norm(change, f"{layer}.post_feedforward_layernorm")
            else:
                x = x + change
                x = x + self._mlp(self._norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp")
        head = "lm_head" if "lm_head.weight" in self.tensors else "model.embed_tokens"
        logits = self._linear(self._norm(x, "model.norm"), head)
        cap = self.config.get("final_logit_softcapping")
        return cap * np.tanh(logits / cap) if cap else logits

    def generate(self, prompt, count):
        tokens = list(prompt)
        for _ in range(count):
            tokens.append(int(self.logits(tokens)[-1].argmax()))
        return tokens[len(prompt) :]

    def prompt(self, length, seed=0):
        return np.random.default_rng([seed, length]).integers(self.config["vocab_size"], size=length).tolist()

    @property
    def _gemma(self):
        return self.config["model_type"] == "gemma3_text"

    def _linear(self, x, module):
        return x @ self.weight(module).T + real(self.tensors.get(f"{module}.bias", np.zeros(1)))

    def _norm(self, x, module):
        size = np.sqrt((x * x).mean(-1, keepdims=True) + self.config["rms_norm_eps"])
        return x / size * (self.weight(module) + self._gemma)

    def _mlp(self, x, mlp):
        gate = self._linear(x, f"{mlp}.gate_proj")
        if self._gemma or self.config.get("hidden_act") == "gelu_pytorch_tanh":
            gate *= (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))) / 2
        else:
            gate /= 1 + np.exp(-gate)
        return self._linear(gate * self._linear(x, f"{mlp}.up_proj"), f"{mlp}.down_proj")

    def _attend(self, x, attention, slides):
        config, size, positions = self.config, head_size(self.config), np.arange(len(x))
        if slides and self._gemma:
            frequencies, gain = rotation(size, config["rope_local_base_freq"], {})
        else:
            frequencies, gain = rotation(size, config["rope_theta"], config.get("rope_scaling") or {})
        turn = gain * np.exp(1j * np.outer(positions, frequencies))

        def heads(name):
            y = self._linear(x, f"{attention}.{name}_proj").reshape(len(x), -1, size).swapaxes(0, 1)
            if f"{attention}.{name}_norm.weight" in self.tensors:
                y = self._norm(y, f"{attention}.{name}_norm")
            if name != "v":
                pairs = (y[..., : size // 2] + 1j * y[..., size // 2 :]) * turn
                y = np.concatenate([pairs.real, pairs.imag], -1)
            return y.repeat(config["num_attention_heads"] // len(y), 0)

        scores = heads("q") @ heads("k").swapaxes(1, 2) / np.sqrt(config.get("query_pre_attn_scalar", size))
        age = positions[:, None] - positions
        scores[:, (age < 0) | (age >= (config["sliding_window"] if slides else len(x)))] = -np.inf
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = weights @ heads("v") / weights.sum(-1, keepdims=True)
        return self._linear(mixed.swapaxes(0, 1).reshape(len(x), -1), f"{attention}.o_proj")


def quantize(matrix, bits, group_size, dtype):
    groups = matrix.reshape(len(matrix), -1, group_size)
    top = 2**bits - 1
    scales, offsets = stored(np.ptp(groups, -1) / top, dtype), stored(groups.min(-1), dtype)
    levels = np.rint((groups - real(offsets)[..., None]) / real(scales)[..., None]).clip(0, top).astype(np.int64)
    words = (levels.reshape(len(matrix), -1, 32 // bits) << np.arange(0, 32, bits)).sum(-1)
    return {"weight": words.astype(np.uint32), "scales": scales, "biases": offsets}


def random_model(family="llama", seed=0, dtype="float32", **settings):
    """Every weight matters to the logits, which have a deviation of about 2."""
    config = {"model_type": family, "torch_dtype": dtype} | COMMON | PARTICULAR[family] | settings
    rng = np.random.default_rng(seed)
    gemma = family == "gemma3_text"
    hidden, mlp, size = config["hidden_size"], config["intermediate_size"], head_size(config)
    queries, keys = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
    tensors = {}

    def add(name, shape, deviation, mean=0):
        tensors[name] = stored(rng.standard_normal(shape, np.float32) * deviation + mean, dtype)

    def linear(module, rows, columns, bias=False, gain=1):
        add(f"{module}.weight", (rows, columns), gain * columns**-0.5)
        if bias:
            add(f"{module}.bias", rows, 0.3)

    table_gain = 2 if gemma else hidden**0.5
    linear("model.embed_tokens", config["vocab_size"], hidden, gain=table_gain)
    for i in range(config["num_hidden_layers"]):
        layer = f"model.layers.{i}"
        for name, rows in [("q", queries), ("k", keys), ("v", keys)]:
            linear(f"{layer}.self_attn.{name}_proj", rows, hidden, family == "qwen2" or config.get("attention_bias"))
        linear(f"{layer}.self_attn.o_proj", hidden, queries, config.get("attention_bias"))
        for name, rows, columns in [("gate", mlp, hidden), ("up", mlp, hidden), ("down", hidden, mlp)]:
            linear(f"{layer}.mlp.{name}_proj", rows, columns, config.get("mlp_bias"))
        norms = {"input_layernorm": hidden, "post_attention_layernorm": hidden}
        if gemma or family == "qwen3":
            norms |= {"self_attn.q_norm": size, "self_attn.k_norm": size}
        if gemma:
            norms |= {"pre_feedforward_layernorm": hidden, "post_feedforward_layernorm": hidden}
        for name, width in norms.items():
            add(f"{layer}.{name}.weight", width, 0.25, 1 - gemma)
    # With weights that lean below 0 here, a tied model does not just repeat its last token.
    add("model.norm.weight", hidden, 2 / table_gain, -0.5 / table_gain - gemma)
    if not config["tie_word_embeddings"]:
        linear("lm_head", config["vocab_size"], hidden, gain=table_gain)
    return RandomModel(config, tensors, dtype)


if __name__ == "__main__":
    model = random_model(*sys.argv[2:3])
    model.save(sys.argv[1])
    print(json.dumps({"prompt": model.prompt(12), "tokens": model.generate(model.prompt(12), 16)}))
