"""Runs Llama, Qwen2.5, Qwen3 and Gemma3 from a Hugging Face folder or name, on token ids or on text."""

from .._core import Cache
from ._chat import Chat
from ._generation import Generation, Statistics
from ._model import Model, load
from ._tokenizer import Tokenizer

__all__ = ["Cache", "Chat", "Generation", "Model", "Statistics", "Tokenizer", "load"]
