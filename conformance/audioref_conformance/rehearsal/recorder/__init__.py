"""Records a training process from inside, as events. Importing one of its modules puts that module's hooks in place.

``hooks`` and ``operations`` turn torch's calls into the ``moments`` of a run, and the other modules listen to those.
"""

import importlib

from audioref_conformance.engine import simulated
from audioref_conformance.engine.simulated import streams
from audioref_conformance.rehearsal.recorder.moments import run
from audioref_conformance.rehearsal.settings import Orders

# Listeners are called in this order.
_MODULES = (
    *("census", "hooks", "operations", "loaders", "batches", "resumable_loader", "loading"),
    *("calls", "noise", "ranks", "unshared_weights"),
    *("gradients", "scaling", "optimizers", "state", "stopping", "checkpoints"),
    *("losses", "token_means", "updates", "waits", "codebooks", "probes"),
)


def start(orders: Orders) -> None:
    run.orders = orders
    if orders.settings.device == "simulated":
        simulated.turn_on(orders.settings.gpus, self_test=False)
        streams.time_events_on_the_host()
    for name in _MODULES:
        importlib.import_module(f"{__name__}.{name}")
    if orders.settings.step_ms and not orders.resumed:
        importlib.import_module(f"{__name__}.timing")
    if orders.settings.write_targets and not orders.resumed:
        importlib.import_module(f"{__name__}.parts")
