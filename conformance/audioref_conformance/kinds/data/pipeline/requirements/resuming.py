"""Stopping and going on."""

import copy
import itertools
from typing import Any

from audioref_conformance import laws
from audioref_conformance.kinds.data.data_path.corpus import Corpus
from audioref_conformance.kinds.data.data_path.rows import Fields
from audioref_conformance.kinds.data.pipeline.contract import KIND
from audioref_conformance.kinds.data.pipeline.runs import ONE_PROCESS, Layout, even_corpus, habits, on_each_rank
from audioref_conformance.kinds.data.pipeline.script import Script
from audioref_conformance.kinds.data.pipeline.traits import PipelineTrial
from audioref_conformance.kinds.toolkit import NotApplicable, need

# After so many batches of the second epoch, the run is saved and restarted.
_STOPS = (1, 3)
_MOST_BATCHES = 16


@KIND.must()
def resumes(trial: PipelineTrial) -> None:
    """A loader that loads another's `state_dict` goes on with the batches of an unbroken run, also a second time.

    After each restart, data is skipped or seen twice, and a failure can't be reproduced from its checkpoint.
    """
    need(Script(trial, even_corpus(trial, ONE_PROCESS).paths, workers=0).loader, "state_dict", "load_state_dict")
    for layout in (ONE_PROCESS, Layout(2 if trial.traits.sharded else 1, 2)):
        trial.begin(f"{layout}, in epoch 1")
        _expect_resumption(trial, even_corpus(trial, layout), layout)


def _expect_resumption(trial: PipelineTrial, corpus: Corpus, layout: Layout) -> None:
    def run(states: Any, start: int, stop: int | None) -> tuple[list[Any], Any]:
        ranks = on_each_rank(trial, corpus.paths, layout, _read_on, corpus, habits(trial).fields, states, start, stop)
        steps = list(itertools.zip_longest(*(batches for batches, _ in ranks)))
        if not start and min(len(batches) for batches, _ in ranks) <= _STOPS[-1]:
            raise NotApplicable(f"an epoch over {len(corpus)} files has too few batches to stop in")
        return [step[0] if layout.ranks == 1 else step for step in steps], [state for _, state in ranks]

    laws.resumes(run, _STOPS)


def _read_on(script: Script, corpus: Corpus, fields: Fields, states: Any, start: int, stop: int | None) -> Any:
    """The batches of epoch 1 after the first ``start``, and the state after batch ``stop``."""
    if start:
        script.loader.load_state_dict(states[script.trial.rank])
    elif not script.is_spent_by_one_epoch:
        # An endless stream has only the one epoch.
        for _ in itertools.islice(script.batches(0), 8 * len(corpus)):
            pass
    batches, state = [], None
    for step, batch in enumerate(itertools.islice(script.batches(1), _MOST_BATCHES - start), start + 1):
        rows = fields.rows(corpus, batch)
        with_draws = script.trial.traits.resumes_draws
        batches.append([row.match if with_draws and row.match else row.recording for row in rows])
        if step == stop:
            state = copy.deepcopy(script.loader.state_dict())
    return batches, state
