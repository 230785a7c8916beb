"""Forks a copy of the process that can touch nothing: no file, no other rank and no loader."""

import atexit
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch

from audioref_conformance.engine.simulated.state import machine
from audioref_conformance.rehearsal import crashes, guard, lines
from audioref_conformance.rehearsal.events import Probed
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import loaders, moments, operations
from audioref_conformance.rehearsal.recorder.moments import run
from audioref_conformance.rehearsal.recorder.optimizers import trained_parameters
from audioref_conformance.rehearsal.recorder.tensors import tensors_in

_SHORTEST_LIMIT = 60.0
_claims: list[str] = []
_began = time.monotonic()


def become_copy(claims: Sequence[str], batch: Any, batches: int, runs_out: bool) -> bool:
    """True in the copy, which gets ``batch`` that many times and then ends. False in the original, once it has ended.

    With ``runs_out``, the pass ends after those batches, for a trainer that reads to its end before it uses one.
    """
    with moments.hidden():
        if any(parameter.is_shared() for parameter in trained_parameters()):
            return False
    parent = os.getpid()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of forking with threads.
        copy = os.fork()
    if copy:
        _wait_for(copy)
        return False
    _claims.extend(claims)
    try:
        _cut_off(parent, batch)
        run.next_batch = _serving([batch] * (batches - 1), runs_out)
    except BaseException as error:
        give_up(f"raised {error!r}")
    return True


def end() -> NoReturn:
    os._exit(0)


def give_up(why: str) -> NoReturn:
    for claim in _claims:
        tell(
            Probed(
                claim, None, f"the copy of the process that tries it {why}, at {lines.line_here(libraries_too=True)}"
            )
        )
    end()


def _wait_for(copy: int) -> None:
    """A copy may wait for a thread that it doesn't have."""
    now = told = time.monotonic()
    deadline = now + max(_SHORTEST_LIMIT, 2 * (now - _began))
    while not os.waitpid(copy, os.WNOHANG)[0]:
        time.sleep(0.01)
        if (now := time.monotonic()) > deadline:
            os.kill(copy, signal.SIGKILL)
        if now - told > 1:
            told = now
            tell(Probed())


def _cut_off(parent: int, batch: Any) -> None:
    events, nowhere = tell.speak_for_parent(parent, Probed), os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(name) for name in os.listdir("/dev/fd")} - {events, nowhere}:
        os.dup2(nowhere, descriptor)
    loaders.disown_workers()
    guard.change_listeners.append(lambda: give_up("was about to write a file"))
    moments.pass_began.listen(lambda: give_up("was about to read another loader"))
    crashes.listeners.append(lambda error: give_up(f"raised {error!r:.200}"))
    moments.run_ending.listen(end)
    _end_on_exit_and_launch()
    operations.stand_in_for_collectives(_alone)
    torch.set_num_threads(1)
    machine.first_user = None
    with moments.hidden():
        for tensor in tensors_in(batch):
            if tensor.is_shared():  # As a worker's are.
                tensor.data = tensor.detach().clone()


def _end_on_exit_and_launch() -> None:
    """The script's handlers, and the programs that it starts, are for the original."""
    atexit.register(end)
    outward = ("subprocess.Popen", "os.system", "os.fork", "os.kill", "os.killpg", "socket.connect")
    sys.addaudithook(lambda event, args: give_up(f"was about to call {event}") if event in outward else None)


def _serving(batches: list[Any], runs_out: bool) -> Callable[[], Any]:
    backwards = run.backwards

    def next_batch() -> Any:
        if batches:
            return batches.pop()
        if runs_out and run.backwards == backwards:
            raise StopIteration
        end()

    return next_batch


def _alone(operation: Any, args: Sequence[Any]) -> Any:
    """A collective, as if every rank held what this one does."""
    name = operations.name_of(operation)
    if "allgather" in name:
        (source, *_), outputs = list(tensors_in(args[1])), list(tensors_in(args[0]))
        for output in outputs:
            output.view(-1, max(1, source.numel())).copy_(source.reshape(1, -1))
    elif not name.startswith(("allreduce", "broadcast", "barrier", "reduce_")) or "scatter" in name:
        give_up("needs the other ranks")
    future: Any = torch.futures.Future()
    future.set_result(list(tensors_in(args[0])))
    work = torch._C._distributed_c10d._create_work_from_future(future).boxed()
    return (args[0], work) if len(operation._schema.returns) == 2 else work
