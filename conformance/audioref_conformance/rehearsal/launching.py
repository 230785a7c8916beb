"""Starts the command, with the recorder in each of its Python processes."""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.rehearsal.processes import end_processes
from audioref_conformance.rehearsal.recording import Launch
from audioref_conformance.rehearsal.settings import START_VARIABLE, VARIABLE, Orders
from audioref_conformance.rehearsal.watching import Progress, Watch, check_is_recorded

TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "COMET_START_ONLINE": "0",
    "COMET_AUTO_LOG_DISABLE": "1",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def check_program(command: Sequence[str]) -> None:
    check_is_recorded(command, has_our_path=not any(word.startswith("PYTHONPATH=") for word in command))
    if not shutil.which(command[0], path=_search_path()):
        advice = f" To run a script, put its Python first: python {command[0]}" if command[0].endswith(".py") else ""
        raise UsageError(f"the command {command[0]!r} doesn't exist, or can't be run.{advice}")


def launch(orders: Orders, command: Sequence[str], progress: Progress) -> Launch:
    """Run ``command`` until it has shown enough, ends or hangs. No process of it is left."""
    orders.write()
    words = [word.replace("{out}", str(orders.workspace.out)) for word in command]
    with orders.output.open("wb") as output:
        try:
            process = subprocess.Popen(
                words,
                env=_environment(orders),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C is for us: many scripts answer it by saving.
            )
        except OSError as error:
            raise UsageError(f"the command {words[0]!r} can't be run: {error.strerror}") from None
    watch = Watch(orders, process, progress)
    try:
        ending = watch.until_the_end()
    finally:
        end_processes(orders.workspace)
        process.kill()
        process.wait()
    return Launch(orders, watch.all_events(), ending)


def _search_path() -> str:
    """Ours comes last, so that `python` is found where audioref's environment hasn't been activated."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])


def _environment(orders: Orders) -> dict[str, str]:
    settings, workspace = orders.settings, orders.workspace
    defaults = {
        "OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // settings.gpus)),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    fixed = {
        VARIABLE: str(orders.folder),
        START_VARIABLE: os.getcwd(),
        "PATH": _search_path(),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(workspace.boot), os.environ.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
        "TMPDIR": str(workspace.temporary),
        "TORCHDYNAMO_DISABLE": "1",  # The recorder can't see into compiled code.
        "USE_HUB_KERNELS": "NO",  # Or transformers would fetch CUDA kernels.
        "MLFLOW_TRACKING_URI": (workspace.root / "mlflow").as_uri(),
    }
    if settings.device != "cuda":
        fixed["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(settings.gpus))) * (settings.device == "simulated")
    return defaults | dict(os.environ) | TRACKERS_OFF | fixed
