"""The `metalloid` command. It stands outside the package so that it starts without importing NumPy."""

import importlib.util
import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    # These two work on text, which is the package's part. The other verbs are the program's.
    if sys.argv[1:2] in (["generate"], ["chat"]):
        from metalloid.llm._commands import run

        sys.exit(run(sys.argv[1:]))
    package = importlib.util.find_spec("metalloid")
    assert package is not None and package.origin is not None
    program = os.path.join(os.path.dirname(package.origin), "bin", "metalloid")
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])
