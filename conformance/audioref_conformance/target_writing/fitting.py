"""Fits each part to a kind, and tries the adapter once. It runs the user's code, so it has a guarded process.

python -m audioref_conformance.target_writing.fitting WORKSPACE
"""

import contextlib
import importlib
import multiprocessing
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from audioref_conformance.engine import simulated
from audioref_conformance.engine.errors import Interruption
from audioref_conformance.engine.registry import load_kind
from audioref_conformance.rehearsal import guard, parts
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.settings import Workspace
from audioref_conformance.rehearsal.values import SCRIPT, Name, values_in
from audioref_conformance.rehearsed import working_in
from audioref_conformance.target_writing import datasets, mels, padded, quantizers, samplers
from audioref_conformance.target_writing.evidence import Evidence
from audioref_conformance.target_writing.jobs import SECONDS_FOR_A_PART, answer_file, job_file
from audioref_conformance.target_writing.source import Adapter, Unfit

_FITS: dict[str, Callable[[Any, Adapter, Evidence], None]] = {
    "quantizer": quantizers.fit_stage,
    "residual_quantizer": quantizers.fit_stack,
    "tokenizer": quantizers.fit_tokenizer,
    "log_mel": mels.fit,
    "padded_module": padded.fit,
    "sampler": samplers.fit_sampler,
    "batch_sampler": samplers.fit_batch_sampler,
    "dataset": datasets.fit,
}


def _fitted(part: parts.Part, blank: Adapter, evidence: Evidence) -> Adapter:
    adapter = replace(blank, parameters=load_kind(blank.kind).arguments, body=[], traits={})
    torch.manual_seed(0)
    try:
        _FITS[adapter.kind](part, adapter, evidence)
        with working_in(Path(tempfile.mkdtemp())):  # The target may be checked from any folder.
            trial = evidence.trial(adapter)
            trial.subject.kind.smoke(trial)
    except Unfit as reason:
        adapter.unfit = str(reason)
    except (Exception, Interruption, SystemExit) as error:
        text = re.sub(rf"{re.escape(tempfile.gettempdir())}/\S*/", "", str(error))  # Those folders won't last.
        adapter.unfit = f"its first call failed, with {type(error).__name__}: {text.strip()[:300].rstrip('.')}"
        if simulated.needs_real_gpu(str(error)):
            adapter.unfit = "it asks for a GPU: declare its traits, and check it with --device simulated"
    return adapter


def _answer(part: parts.Part, blank: Adapter, evidence: Evidence, file: Path) -> None:
    adapter = _fitted(part, blank, evidence)
    if adapter.unfit and isinstance(part, parts.Quantizer):
        simpler = _fitted(part, replace(blank, kind="tokenizer"), evidence)
        if not simpler.unfit:
            adapter = replace(simpler, remark=f"It isn't checked as a {blank.kind}, since {adapter.unfit}.")
    file.write_bytes(pickle.dumps(adapter))


def main(workspace: Workspace) -> None:
    evidence, jobs = pickle.loads(job_file(workspace).read_bytes())
    tell.folder = workspace.root
    guard.start(workspace)
    torch.set_num_threads(1)
    os.chdir(evidence.origin.folder)
    sys.path[:0] = evidence.origin.paths
    # Once, and not in each part's process. There a failure is met again, and reported.
    recipes = [part.recipe for part, _ in jobs]
    for module in {each.module for each in values_in(recipes) if isinstance(each, Name)} - {SCRIPT}:
        with contextlib.suppress(Exception, SystemExit):
            importlib.import_module(module)
    for number, (part, blank) in enumerate(jobs):
        arguments = part, blank, evidence, answer_file(workspace, number)
        process = multiprocessing.get_context("fork").Process(target=_answer, args=arguments)
        process.start()
        process.join(SECONDS_FOR_A_PART)
        process.kill()


if __name__ == "__main__":
    main(Workspace(Path(sys.argv[1])))
