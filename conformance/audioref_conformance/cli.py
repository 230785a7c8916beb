"""The ``audioref`` command line. It imports nothing slow until a command runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from audioref import __version__
from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.options import PROFILES
from audioref_conformance.rehearsal.settings import BATCHES, BUDGET_SECONDS, DEVICES

__all__ = ["main"]

_EXIT_CODES = (
    "Exit 0: no must failed (with --strict, no should either). Exit 1: one did. "
    "Exit 2: the call or an adapter is wrong, or nothing was checked."
)
_TARGET = "a Python file or module with subjects, peers:NAME, or reference:KIND"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from audioref_conformance.commands import COMMANDS

        code = COMMANDS[arguments.command](arguments)
        print(end="", flush=True)
        return code
    except UsageError as error:
        from audioref_conformance.report.wording import printable

        print(f"audioref: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("audioref: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # As in `audioref list | head`.
        _drop_unwritable_output()
        return 141
    except OSError as error:
        # Such as a full disk. Python's own exit code, 1, would say that a must failed.
        _drop_unwritable_output()
        print(f"audioref: {error}", file=sys.stderr)
        return 2


def _drop_unwritable_output() -> None:
    """Without this, the flush at exit fails again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="audioref", description="Find silent bugs in PyTorch audio training code.")
    parser.add_argument("--version", action="version", version=f"audioref {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    _add_rehearse(commands)
    check = commands.add_parser("check", help="check subjects against their requirements", epilog=_EXIT_CODES)
    check.add_argument("targets", nargs="*", metavar="TARGET", help=f"{_TARGET} (default: the whole reference)")
    check.add_argument("--only", action="append", default=[], metavar="GLOB", help="requirement ids; may repeat")
    _add_run_options(check)
    check.add_argument("--jobs", type=int, metavar="N", help="subjects at a time (default: the cores, up to 4)")
    add_verdict_options(check)

    diff = commands.add_parser(
        "diff",
        help="compare subjects' outputs with the reference's",
        epilog="Exit 0: all agree. Exit 1: one differs. Exit 2: the call is wrong, or nothing was compared.",
    )
    diff.add_argument("targets", nargs="+", metavar="TARGET", help=_TARGET)
    diff.add_argument("--against", metavar="NAME", help="compare with this subject of the targets, not the reference")
    _add_run_options(diff)

    bench = commands.add_parser(
        "bench",
        help="time subjects, or the reference beside its peers",
        epilog="Exit 0: all ran. Exit 1: one raised, crashed or hung. Exit 2: the call is wrong, or nothing was timed.",
    )
    bench.add_argument("targets", nargs="*", metavar="TARGET", help=f"{_TARGET} (default: the reference and its peers)")
    bench.add_argument("--only", action="append", default=[], metavar="KIND", help="time only this kind; may repeat")
    bench.add_argument("--audio", type=Path, metavar="DIR", help="the recordings for datasets and pipelines")
    bench.add_argument("--step-ms", type=float, metavar="N", help="say how many workers a step of this length needs")
    bench.add_argument("--batch-size", type=int, default=8, metavar="N", help="for datasets and pipelines (default: 8)")
    bench.add_argument("--device", default="cpu", metavar="D", help="cpu, cuda or cuda:N; simulated runs untimed")
    bench.add_argument("--threads", type=int, default=2, metavar="N", help="for torch and the peers (default: 2)")
    bench.add_argument("--timeout", type=float, metavar="S", help="seconds on one call that count as a hang")
    bench.add_argument("--json", type=Path, metavar="FILE", help="write the rows as pytest-benchmark's JSON")
    bench.add_argument("--html", type=Path, metavar="FILE", help="write the rows as one HTML page")

    listing = commands.add_parser("list", help="list the requirements")
    listing.add_argument("globs", nargs="*", metavar="GLOB", help="a kind or a pattern of ids (default: all)")
    listing.add_argument("--kinds", action="store_true", help="list the kinds instead")
    listing.add_argument("--peers", action="store_true", help="list the bundled targets instead")

    explain = commands.add_parser("explain", help="explain a requirement, or a kind's contract and traits")
    explain.add_argument("name", metavar="ID", help="a requirement id or a kind")

    init = commands.add_parser("init", help="print a commented target to start from, or a recipe for CI")
    init.add_argument("kind", metavar="KIND", help="one that `audioref list --kinds` shows; or tox, or github")
    init.add_argument(
        "--rehearse", default="", metavar="COMMAND", help="for tox: a training command to rehearse, quoted"
    )
    for command in (listing, explain, init):
        command.add_argument(
            "--target", action="append", default=[], metavar="FILE", help="a target with its own kinds, or for tox"
        )

    report = commands.add_parser("report", help="turn saved results into an HTML page or Markdown")
    report.add_argument("files", nargs="+", type=Path, metavar="FILE", help="saved JSON, or a folder of it")
    report.add_argument("--html", "-o", type=Path, metavar="FILE", help="write one self-contained page")
    report.add_argument("--markdown", type=Path, metavar="FILE", help="write Markdown (default: to standard output)")
    return parser


def _add_rehearse(commands: Any) -> None:
    rehearse = commands.add_parser(
        "rehearse",
        help="run a training command on simulated GPUs, stop it, resume it, and say what is wrong",
        usage="audioref rehearse [OPTION ...] -- COMMAND ...",
        epilog="Exit 0: no must failed (with --strict, no should either). Exit 1: one did. "
        "Exit 2: the call is wrong, or the command never got to training.",
    )
    rehearse.add_argument("words", nargs="*", metavar="COMMAND", help="in it, {out} stands for a new, empty folder")
    rehearse.add_argument(
        "--resume-with",
        default="",
        metavar="ARGS",
        help="added to the command for its second launch, as in --resume-with='--resume {checkpoint}'",
    )
    rehearse.add_argument("--gpus", type=int, default=2, metavar="N", help="simulated devices (default: 2)")
    rehearse.add_argument(
        "--device", default="simulated", choices=DEVICES, help="cuda uses the real GPUs, and cpu none"
    )
    rehearse.add_argument("--steps", type=int, metavar="N", help="stop after N updates, whatever has been seen")
    rehearse.add_argument(
        "--batches", type=int, metavar="N", help=f"cut each pass over a loader to N (default: {BATCHES})"
    )
    rehearse.add_argument(
        "--budget",
        type=float,
        default=BUDGET_SECONDS,
        metavar="S",
        help=f"seconds to wait for three epochs and a checkpoint (default: {BUDGET_SECONDS:.0f})",
    )
    rehearse.add_argument("--timeout", type=float, metavar="S", help="seconds without progress that count as a hang")
    rehearse.add_argument("--step-ms", type=float, metavar="N", help="say whether the loader starves a step this long")
    rehearse.add_argument(
        "--write-targets", type=Path, metavar="FILE", help="write a target for the parts that it used, for `check`"
    )
    rehearse.add_argument("--only", action="append", default=[], metavar="GLOB", help="requirement ids; may repeat")
    add_verdict_options(rehearse)


def add_verdict_options(command: argparse.ArgumentParser) -> None:
    """The options that ``run_outputs`` handles."""
    command.add_argument("--strict", action="store_true", help="a failed should fails the run too")
    command.add_argument("--known", type=Path, metavar="FILE", help="a TOML file of known failures")
    command.add_argument("--strict-known", action="store_true", help="a known failure that passes fails the run")
    command.add_argument("--write-known", type=Path, metavar="FILE", help="add this run's failures to a known file")
    for flag, form in (("--json", "JSON"), ("--junit", "JUnit XML"), ("--html", "one HTML page")):
        command.add_argument(flag, type=Path, metavar="FILE", help=f"write the results as {form}")
    command.add_argument("-v", "--verbose", action="store_true", help="show every result, not only those to act on")


def _add_run_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--subject", action="append", default=[], metavar="GLOB", help="subject names; may repeat")
    command.add_argument("--profile", choices=PROFILES, default="default", help="how many inputs to try")
    command.add_argument("--seed", type=int, default=0, metavar="N", help="the same seed gives the same inputs")
    command.add_argument(
        "--device",
        default="cpu",
        metavar="D",
        help="cpu, cuda, cuda:N, or simulated[:N] for N GPUs that need no hardware",
    )
    command.add_argument("--audio", type=Path, metavar="DIR", help="also use the recordings in this folder")
    command.add_argument("--timeout", type=float, metavar="S", help="seconds on one input that count as a hang")
