"""Finds a model's folder: on the disk, or by downloading it from Hugging Face."""

import contextlib
import errno
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._tokenizer import read_settings

_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_SMALL_FILES = [
    "config.json",
    "generation_config.json",
    _INDEX,
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/*.jinja",
]


def find_folder(name_or_folder: str | os.PathLike[str], revision: str | None, load: Callable[[Path], object]) -> Path:
    """A folder wins over a model of the same name. `load` judges a config before its weights are downloaded."""
    if not isinstance(name_or_folder, str | os.PathLike):
        raise TypeError(f"name_or_folder must be a str or a path, not {type(name_or_folder).__name__}")
    text = os.fspath(name_or_folder)
    folder = os.path.expanduser(text)
    if os.path.exists(folder):
        if revision is not None:
            raise ValueError(f"revision is for a model's name, but {text} is a folder")
        return Path(folder)
    if not isinstance(name_or_folder, str) or not _NAME.fullmatch(text):
        raise FileNotFoundError(errno.ENOENT, f"there is no folder '{text}' (a model's name would be OWNER/MODEL)")

    snapshot = _download(text, revision, _SMALL_FILES, show_progress=False)
    if not (snapshot / "config.json").exists():
        raise ValueError(f"{text} has no config.json, so it is not a model in Hugging Face's format")
    shards = _shards(snapshot)
    if not _has_weights(snapshot, shards):
        _check_config(text, snapshot, load)
        # A snapshot's folder is named for its commit.
        _download(text, snapshot.name, [_WEIGHTS, *shards], show_progress=True)
    return snapshot


def _shards(folder: Path) -> list[str]:
    """The loader names the fault of a malformed index."""
    files = read_settings(folder / _INDEX).get("weight_map")
    return sorted(set(map(str, files.values()))) if isinstance(files, dict) else []


def _has_weights(folder: Path, shards: list[str]) -> bool:
    return (folder / _WEIGHTS).exists() or (bool(shards) and all((folder / shard).exists() for shard in shards))


def _check_config(name: str, snapshot: Path, load: Callable[[Path], object]) -> None:
    """Loads a folder that has only the config. If that and the options are good, the fault is the missing weights."""
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(FileNotFoundError):
        shutil.copy(snapshot / "config.json", folder)
        try:
            load(Path(folder))
        except ValueError as error:
            raise ValueError(str(error).replace(folder, name)) from None


def _download(name: str, revision: str | None, patterns: list[str], show_progress: bool) -> Path:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Hidden(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **(options | {"disable": True}))  # type: ignore[no-untyped-call]

    bars = None if show_progress else Hidden
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns, tqdm_class=bars))
    except errors.GatedRepoError as error:
        advice = "accept its licence on its Hugging Face page, then run `hf auth login` or set HF_TOKEN"
        raise PermissionError(errno.EACCES, f"{name} is gated: {advice}") from error
    except errors.RevisionNotFoundError as error:
        raise FileNotFoundError(errno.ENOENT, f"{name} has no revision '{revision}'") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        message = f"there is no folder '{name}', and Hugging Face has no such model (a private one needs HF_TOKEN)"
        raise FileNotFoundError(errno.ENOENT, message) from error
    except Exception as error:
        # The errors of the HTTP library, which differs between versions, have no common base.
        reason = " ".join(str(error.__cause__ or error).split())
        raise OSError(
            f"there is no folder '{name}', and a model of that name cannot be downloaded: {reason}"
        ) from error
