"""The tuner. A sweep runs in the `metalloid` command, so that a kernel that crashes or hangs cannot harm the caller."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import _core
from ._errors import Error

_Path = str | os.PathLike[str]
_ERROR = "metalloid: error: "
_WRONG_USAGE = 2


@dataclass(frozen=True)
class TunedKernel:
    """A winner from the tuning database."""

    variant: str
    parameters: dict[str, int | float | str]
    time_us: float


def tuned(name: str, shape: Mapping[str, Any], device: _core.Device | str | None = None) -> TunedKernel | None:
    """The stored winner of the manifest of that name, or None. `shape` has the sizes that the manifest uses."""
    winner = _core.find_tuned(name, dict(shape), _core.best_device() if device is None else device)
    return None if winner is None else TunedKernel(*winner)


def _command() -> Path:
    """A wheel has it inside the package. A build has it two folders above."""
    package = Path(_core.__file__).parent
    for path in (package / "bin" / "metalloid", package.parents[1] / "metalloid"):
        if path.is_file():
            return path
    raise Error(f"the metalloid command, which runs sweeps, is not with the package in {package}")


def _with_listed_search(entry: Any) -> Any:
    """An array of values to try is a list, and not a file."""
    if not isinstance(entry, Mapping):
        return entry
    entry = dict(entry)
    if isinstance(search := entry.get("search"), Mapping):
        entry["search"] = {name: each.tolist() if hasattr(each, "tolist") else each for name, each in search.items()}
    if isinstance(variants := entry.get("variants"), list | tuple):
        entry["variants"] = [_with_listed_search(variant) for variant in variants]
    return entry


def _write_manifest(manifest: Mapping[str, Any], folder: Path) -> Path:
    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, range):
            return list(value)
        if not hasattr(value, "__array__"):
            raise TypeError(f"a manifest cannot hold a {type(value).__name__}")
        file = folder / f"{len(list(folder.iterdir()))}.npy"
        np.save(file, np.asarray(value))
        return {"file": str(file)}

    path = folder / "manifest.json"
    path.write_text(json.dumps({"version": 1, **_with_listed_search(manifest)}, default=plain))
    return path


def _write_shapes(shapes: Iterable[Mapping[str, Any]], folder: Path) -> Path:
    rows = list(shapes)
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError("shapes must be a file, or dicts such as {'n': 1024}")
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([row.get(name, "") for name in names] for row in rows)]
    path = folder / "shapes.csv"
    cells = ([int(cell) if isinstance(cell, bool | np.bool_) else cell for cell in line] for line in lines)
    quoted = ([str(cell).replace('"', '""') for cell in line] for line in cells)
    path.write_text("".join('"' + '","'.join(line) + '"\n' for line in quoted), encoding="utf-8")
    return path


def tune(
    manifest: _Path | Mapping[str, Any],
    shapes: _Path | Iterable[Mapping[str, Any]] | None = None,
    *,
    device: _core.Device | str | None = None,
    iterations: int | None = None,
    warmup: int | None = None,
    backends: str | Iterable[str] | None = None,
    compare_all: bool | None = None,
    budget: float | None = None,
    timeout: float | None = None,
    check: bool = False,
    resume: bool = True,
    save: bool = True,
    disable_losers: bool = False,
    folder: _Path | None = None,
    database: _Path | None = None,
    html: _Path | None = None,
    csv: _Path | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Sweeps a manifest's variants, as `metalloid tune` does with the flags of these names, and returns its JSON.

    The manifest may be a dict, whose paths start in the current folder, and which may hold an array wherever a file
    would have `{"file": ...}`. A mistake in it raises ValueError.
    """
    with tempfile.TemporaryDirectory(prefix="metalloid-") as scratch:
        if isinstance(manifest, Mapping):
            if disable_losers:
                raise ValueError("disable_losers needs a manifest that is a file")
            if shapes is None and "shapes" not in manifest:
                raise ValueError('there are no shapes: give `shapes`, or "shapes" in the manifest')
            if save and "name" not in manifest and "op" not in manifest:
                manifest = {"name": str(manifest.get("kernel", "manifest")).split("<")[0], **manifest}
            manifest = _write_manifest(manifest, Path(scratch))
            folder = folder or os.getcwd()
        if shapes is not None and not isinstance(shapes, str | os.PathLike):
            shapes = _write_shapes(shapes, Path(scratch))
        values = {
            "shapes": shapes,
            "device": device.id if isinstance(device, _core.Device) else device,
            "iterations": iterations,
            "warmup": warmup,
            "backends": backends if backends is None or isinstance(backends, str) else ",".join(backends) or None,
            "compare-all": compare_all,
            "budget": budget,
            "timeout": timeout,
            "folder": folder,
            "database": database,
            "html": html,
            "csv": csv,
        }
        flags = {
            "check": check,
            "restart": not resume,
            "no-save": not save,
            "disable-losers": disable_losers,
            "quiet": not progress,
        }
        command = [str(_command()), "tune", os.path.abspath(manifest), "--json"]
        command += [f"--{name}={value}" for name, value in values.items() if value is not None]
        command += [f"--{name}" for name, is_set in flags.items() if is_set]
        return _run(command, Path(scratch))


def _run(command: list[str], scratch: Path) -> dict[str, Any]:
    message = ""
    with (
        open(scratch / "report.json", "w+b") as report,
        subprocess.Popen(command, stdout=report, stderr=subprocess.PIPE, text=True, errors="replace") as process,
    ):
        assert process.stderr is not None
        try:
            for line in process.stderr:
                if message or line.startswith(_ERROR):
                    message += line.removeprefix(_ERROR)
                else:
                    print(line, end="", file=sys.stderr)
        except BaseException:
            process.kill()
            raise
        if process.wait() != 0:
            message = message.replace(f"{scratch}{os.sep}", "").strip() or f"the sweep ended with {process.returncode}"
            raise ValueError(message) if process.returncode == _WRONG_USAGE else Error(message)
        report.seek(0)
        result: dict[str, Any] = json.load(report)
        for each in result["results"]:
            each["reason"] = each["reason"].replace(f"{scratch}{os.sep}", "")
        return result
