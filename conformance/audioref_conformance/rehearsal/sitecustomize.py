"""Copied to the head of a rehearsed command's ``PYTHONPATH``, so that each of its Python processes runs it first."""

import contextlib
import importlib
import os
import sys
import traceback


def _start() -> None:
    here = os.path.dirname(__file__)
    # Last, for a command whose Python is not the one that audioref is installed in.
    sys.path.append(os.path.join(here, "packages"))
    try:
        importlib.import_module("audioref_conformance.rehearsal.inside").start()
    except BaseException:
        # Python would print a line and run the script unguarded.
        traceback.print_exc()
        os._exit(2)

    # This file hides the user's own, or their system's.
    sys.path[:] = [entry for entry in sys.path if entry != here]
    ours = sys.modules.pop(__name__)
    try:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _start()
