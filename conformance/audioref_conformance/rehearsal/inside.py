"""What happens as one of the command's Python processes starts."""

import faulthandler
import importlib
import os
import signal
import sys
from typing import Any

from audioref_conformance.rehearsal import crashes, guard
from audioref_conformance.rehearsal.events import Started, TorchImported
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, after_import, around
from audioref_conformance.rehearsal.settings import VARIABLE, Orders

# Makes a process write its stack, even while it waits in C. Other programs ignore it.
SHOW_STACK = signal.SIGURG


def start() -> None:
    orders = Orders.read(os.environ[VARIABLE])
    tell.folder = orders.folder
    _announce(orders)
    os.register_at_fork(after_in_child=lambda: _announce(orders))
    crashes.watch()
    guard.start(orders.workspace)

    @after_import("torch")
    def record(torch: Any) -> None:
        tell(TorchImported(str(torch.__version__), sys.version.split()[0]))
        importlib.import_module("audioref_conformance.rehearsal.recorder").start(orders)

    @after_import("wandb")
    def stay_offline(wandb: Any) -> None:
        @around(wandb, "init")
        def init(real: Function, *args: Any, **kwargs: Any) -> Any:
            return real(*args, **kwargs | {"mode": "disabled"})  # The argument outranks WANDB_MODE.


def _announce(orders: Orders) -> None:
    tell(Started(sys.executable))
    stack_file = os.open(orders.folder / f"{os.getpid()}.stack", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    faulthandler.register(SHOW_STACK, stack_file, all_threads=True)
