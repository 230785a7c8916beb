"""``audioref rehearse``, and the same as a function."""

import os
import platform
import shlex
from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import audioref
from audioref_conformance import run_outputs
from audioref_conformance.engine import simulated
from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.known import KnownFailure, check_ids, read_known
from audioref_conformance.engine.plan import matching
from audioref_conformance.engine.results import Run, SubjectReport
from audioref_conformance.kinds.run import run as kind
from audioref_conformance.kinds.run.judging import judge
from audioref_conformance.rehearsal.events import TorchImported
from audioref_conformance.rehearsal.files import moved_paths
from audioref_conformance.rehearsal.recording import Rehearsal
from audioref_conformance.rehearsal.rehearsing import run_rehearsal
from audioref_conformance.rehearsal.settings import BUDGET_SECONDS, Settings
from audioref_conformance.rehearsal.watching import Progress
from audioref_conformance.report import files
from audioref_conformance.report.rehearsal_terminal import StatusLine, print_sentences

Word = str | os.PathLike[str]


def rehearse(
    command: Sequence[Word],
    *,
    resume_with: Sequence[Word] = (),
    gpus: int = 2,
    device: str = "simulated",
    steps: int | None = None,
    batches: int | None = None,
    budget: float = BUDGET_SECONDS,
    timeout: float | None = None,
    step_ms: float | None = None,
    write_targets: Word | None = None,
    only: str | Sequence[str] = (),
    known: Word | None = None,
) -> SubjectReport:
    """Rehearse a training command, given as a list of words. The keywords are ``audioref rehearse``'s flags.

    A failed requirement raises nothing: the report is true if every *must* held, so ``assert ac.rehearse([...])``.
    Raises ``UsageError`` if the command never gets to training.
    """
    if isinstance(command, str) or isinstance(resume_with, str):
        raise UsageError('give the command and resume_with as lists of words, such as ["python", "train.py"]')
    words, more = (tuple(os.fspath(word) for word in each) for each in (command, resume_with))
    target = None if write_targets is None else Path(write_targets)
    files.check_outputs([(target, files.TARGET)])
    settings = Settings(words, more, gpus, device, steps, batches, budget, timeout, step_ms, target)
    expected = [] if known is None else read_known(Path(known))
    return _rehearsed(settings, [only] if isinstance(only, str) else only, expected, lambda status: None)[1]


def command(arguments: Namespace) -> int:
    try:
        resume_with = tuple(shlex.split(arguments.resume_with))
    except ValueError as error:
        raise UsageError(f"--resume-with can't be split into words: {error}") from None
    flags = {name: getattr(arguments, name) for name in ("gpus", "device", "steps", "batches", "budget", "timeout")}
    settings = Settings(
        tuple(arguments.words), resume_with, **flags, step_ms=arguments.step_ms, write_targets=arguments.write_targets
    )
    others = [arguments.json, arguments.junit, arguments.html, arguments.known, arguments.write_known]
    files.check_outputs([(settings.write_targets, files.TARGET)], others)
    known = run_outputs.prepare(arguments, [Path(word) for word in settings.command if os.path.isfile(word)])
    with StatusLine() as status:
        rehearsal, report = _rehearsed(settings, arguments.only, known, status)
    print_sentences("What it saw", report.seen.sentences if report.seen else [])
    print_sentences("Its files", _where_files_are(rehearsal))
    for launch in filter(None, (rehearsal.first, rehearsal.resumed)):
        if launch.ending.how in ("crashed", "hung"):
            print_sentences(f"The last output of {launch.orders.output.name}", launch.last_output().splitlines())
    planned = [(report.name, requirement_id) for requirement_id in kind.requirements]
    return run_outputs.conclude(Run(_environment(rehearsal), [report]), known, planned, arguments)


def _rehearsed(
    settings: Settings, only: Sequence[str], known: Collection[KnownFailure], progress: Progress
) -> tuple[Rehearsal, SubjectReport]:
    ids = matching("--only", only, list(kind.requirements), "requirement of a run")
    check_ids(known, {kind.name: kind.requirements})
    _check_devices(settings)
    resume = any(each.startswith(("run.resumes", "run.finishes")) for each in ids)
    probes = not {"run.rows_independent", "run.ignores_padding", "run.survives_silence"}.isdisjoint(ids)
    rehearsal = run_rehearsal(replace(settings, probes=probes), progress, resume, "run.equal_steps" in ids)
    report = judge(rehearsal, ids, known)
    if settings.write_targets:
        from audioref_conformance.target_writing.writing import write_targets

        progress(f"trying the adapters for {settings.write_targets}")
        sentences = write_targets(rehearsal.first, settings.write_targets)
        if report.seen:
            report.seen.sentences.extend(sentences)
    return rehearsal, report


def _check_devices(settings: Settings) -> None:
    import torch

    if settings.device == "simulated" and (reason := simulated.why_unavailable()):
        raise UsageError(f"{reason}. Rehearse with --device cpu")
    if settings.device == "cuda" and not torch.cuda.device_count():
        raise UsageError("--device cuda needs a GPU, and torch finds none")


def _where_files_are(rehearsal: Rehearsal) -> list[str]:
    workspace = rehearsal.workspace
    said = [f"The script's output and {{out}} are in {workspace.root}."]
    if moved := moved_paths(workspace):
        shown = ", ".join(os.path.relpath(path) for path in moved[:3]) + f" and {len(moved) - 3} more" * (
            len(moved) > 3
        )
        said.append(f"What it made elsewhere ({shown}) was moved to {workspace.moved}.")
    if workspace.private_copies.exists():
        said.append(f"In place of files that existed before, it wrote to copies in {workspace.private_copies}.")
    return said


def _environment(rehearsal: Rehearsal) -> dict[str, Any]:
    import torch

    (_, imported), settings = rehearsal.first.all_of(TorchImported)[0], rehearsal.settings
    real = settings.device == "cuda"
    return {
        "torch": imported.torch,
        "device": f"simulated:{settings.gpus}" if settings.device == "simulated" else settings.device,
        "python": imported.python,
        "platform": f"{platform.system()} {platform.machine()}",
        "gpu": torch.cuda.get_device_name() if real else "simulated" if settings.device == "simulated" else None,
        "gpu_count": torch.cuda.device_count() if real else 0,
        "audioref": audioref.__version__,
    }
