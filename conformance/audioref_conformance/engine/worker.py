"""The process that runs a target's code, alone or as one rank. It answers its supervisor's requests one by one."""

import faulthandler
import gc
import os
import pickle
import platform
import resource
import signal
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle
import torch
import torch.distributed as dist

import audioref
from audioref_conformance.engine import devices
from audioref_conformance.engine.difference import answer_other, judge_difference
from audioref_conformance.engine.errors import CheckError, Interruption, NotApplicable, RankFault, Skipped, UsageError
from audioref_conformance.engine.explore import ignore_local_constants
from audioref_conformance.engine.global_state import reset_global_state
from audioref_conformance.engine.judge import judge_error, judge_hint, judge_on_devices, judge_requirement, judge_smoke
from audioref_conformance.engine.kind import Subject
from audioref_conformance.engine.options import Context, Options
from audioref_conformance.engine.plan import SubjectPlan, plan_subjects
from audioref_conformance.engine.registry import load_plugins
from audioref_conformance.engine.results import Outcome
from audioref_conformance.engine.targets import Target, load_subjects
from audioref_conformance.engine.trial import Trial

_JUDGES: dict[str, Callable[..., Outcome]] = {
    "smoke": judge_smoke,
    "check": judge_requirement,
    "hint": judge_hint,
    "compare": judge_difference,
    "answer": answer_other,
}


def serve(channel: Connection, scratch: Path) -> None:
    os.set_inheritable(channel.fileno(), False)
    # A forked DataLoader worker that kept the channel open would hide this process's death.
    os.register_at_fork(after_in_child=channel.close)
    # Earlier checks leave garbage, and freeing what owns threads, such as PyAV's resampler, would hang that worker.
    os.register_at_fork(after_in_child=gc.freeze)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    tempfile.tempdir = str(scratch)
    ignore_local_constants()
    with open(scratch / f"{os.getpid()}.stack", "a") as stack:
        faulthandler.enable(stack)
        faulthandler.register(signal.SIGUSR1, stack)
        server = _Server(channel)
        while True:
            request, *arguments = server.receive()
            try:
                server.send("done", getattr(server, request)(*arguments))
            except (UsageError, Interruption) as error:
                server.send("raise", error)


class _Server:
    def __init__(self, channel: Connection) -> None:
        self._channel = channel
        self._subjects: list[Subject] = []

    def send(self, *message: Any) -> None:
        self._channel.send_bytes(pickle.dumps(message))

    def receive(self) -> tuple[Any, ...]:
        return pickle.loads(self._channel.recv_bytes())

    def announce(self, example: str) -> None:
        self.send("example", example)

    def ask(self, *request: Any) -> Any:
        self.send(*request)
        answer, value = self.receive()
        if answer == "raise":
            raise value
        return value

    def environment(self, options: Options) -> dict[str, Any]:
        gpus = devices.describe_devices(options)
        run = {"torch": str(torch.__version__), "device": options.device, "seed": options.seed}
        machine = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
        return run | {"profile": options.profile} | machine | gpus | {"audioref": audioref.__version__}

    def plugin_problems(self) -> list[str]:
        return load_plugins()

    def load(self, target: Target, options: Options) -> list[SubjectPlan]:
        devices.prepare_process(options)
        self._subjects = load_subjects(target)
        reset_global_state()
        return plan_subjects(target, self._subjects)

    def judge(self, job: str, index: int, options: Options, context: Context, *arguments: Any) -> Outcome:
        return judge_on_devices(_JUDGES[job], self._trial(index, options, context), *arguments)

    def join(self, rendezvous: Path, rank: int, world_size: int, options: Options) -> None:
        if not dist.is_available():
            raise Skipped("this build of torch has no torch.distributed")
        loopback = "lo" if sys.platform == "linux" else "lo0"
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(world_size))
        try:
            devices.start_group(options, dist.FileStore(str(rendezvous), world_size), rank, world_size)
        except RuntimeError as error:
            raise Skipped(f"no process group can start here: {error}") from None

    def leave(self) -> None:
        if dist.is_initialized():
            dist.destroy_process_group()

    def run_as_rank(self, index: int, options: Options, call: bytes) -> bytes:
        function, args, context = pickle.loads(call)
        trial = self._trial(index, options, context, dist.get_rank(), dist.get_world_size())
        return _run_call(trial, function, args, f"rank {trial.rank} of {trial.world_size}")

    def run_elsewhere(self, index: int, options: Options, call: bytes, who: str) -> bytes:
        function, args, context = pickle.loads(call)
        return _run_call(self._trial(index, options, context), function, args, who)

    def _trial(self, index: int, options: Options, context: Context, rank: int = 0, world_size: int = 1) -> Trial:
        trial: Trial = Trial(self._subjects[index], options, self, context, rank, world_size)
        if trial.device.type == "cuda" and torch.cuda.is_available():
            torch.cuda.set_device(trial.device)
        return trial


def _run_call(trial: Trial, function: Callable[..., Any], args: tuple[Any, ...], who: str) -> bytes:
    trial.begin("")
    try:
        try:
            return cloudpickle.dumps(function(trial, *args))
        finally:
            devices.check_devices()
    except (NotApplicable, Skipped):
        raise
    except RankFault as fault:
        raise RankFault(f"{who} {fault}", fault.cause) from None
    except BaseException as error:
        outcome = judge_error(trial, error, function)
        if outcome.status == "error":
            raise CheckError(outcome.message) from None
        joint = " " if outcome.message.startswith("raised ") else ": "
        raise RankFault(f"{who}{joint}{outcome.message}", outcome.cause, outcome.chart) from None
