"""The shared laws on random draws: those that make the batches, and the model's own noise."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable

from audioref_conformance import laws
from audioref_conformance.kinds.run.contract import KIND
from audioref_conformance.kinds.run.requirements.ranks import several_ranks
from audioref_conformance.kinds.run.several import judge_each
from audioref_conformance.kinds.run.streams import Stream, judge_streams, streams_of
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Launch, Pass, Process, Rehearsal
from audioref_conformance.traces import Epoch, Row, Source, Trace

# A draw is known by a digest. A mask's is the likeliest to agree by chance, at 2e-15.
_VALUES = 2**32
_MOST_EPOCHS = 4


def _loading_trace(stream: Stream) -> Trace:
    def epoch(each: Pass) -> Epoch:
        in_turn = itertools.chain.from_iterable(zip(*each.loads, strict=False))
        return Epoch([[_row(load.draws)] for load in in_turn])

    return Trace([list(map(epoch, passes[:_MOST_EPOCHS])) for passes in stream.ranks], workers=stream.loader.workers)


def _noise_trace(launch: Launch, dropout: bool) -> Trace:
    return Trace([_noise_epochs(rank, dropout) for rank in launch.ranks])


def _noise_epochs(rank: Process, dropout: bool) -> list[Epoch]:
    starts = [each.began.time for each in max(rank.streams.values(), key=len, default=[])[1:]]
    by_update: defaultdict[tuple[int, int], dict[str, int]] = defaultdict(dict)
    for noise in rank.training_work:
        if isinstance(noise, e.Noise) and noise.digest is not None and noise.is_dropout == dropout:
            source = f"the {'dropout' if dropout else 'noise'} at {noise.line}"
            by_update[bisect.bisect(starts, noise.time), noise.update].setdefault(source, noise.digest)
    epochs = range(min(len(starts) + 1, _MOST_EPOCHS))
    return [Epoch([[_row(draws)] for (at, _), draws in by_update.items() if at == number]) for number in epochs]


def _row(draws: e.Digests) -> Row:
    return Row(None, {Source(name, _VALUES): digest % _VALUES for name, digest in draws.items()})


def _judge_draws(run: Rehearsal, law: Callable[[Trace], None], advice: str) -> None:
    noise = [_noise_trace(run.first, dropout) for dropout in (False, True)]
    has_loader = any(rank.streams for rank in run.first.ranks)
    loading = list(map(_loading_trace, streams_of(run.first))) if has_loader else []
    if not any(row.draws for trace in noise + loading for row in trace.rows):
        raise NotApplicable("neither the loader nor the model was seen to draw random numbers")
    judges = [
        lambda: law(noise[0]),
        lambda: judge_streams(run.first, lambda s: law(_loading_trace(s))),
        lambda: law(noise[1]),
    ]
    try:
        judge_each(judges, lambda judge: judge())
    except Violation as violation:
        raise Violation(f"{violation}. {advice}") from None  # A chart of digests shows nothing.


@KIND.should()
@laws.DISTINCT_RANKS
def distinct_ranks(run: Rehearsal) -> None:
    """That includes the model's own noise and dropout. Equal draws of a few numbers, which steer the script, are no
    fault.
    """
    several_ranks(run)
    _judge_draws(run, laws.ranks_draw_apart, "Add the rank to the seed")


@KIND.should()
@laws.DISTINCT_WORKERS
def distinct_workers(run: Rehearsal) -> None:
    def judge(stream: Stream) -> None:
        if stream.loader.workers < 2:
            raise Skipped("the loader has fewer than two workers: give it two to rehearse this")
        trace = _loading_trace(stream)
        if not any(row.draws for row in trace.rows):
            raise Skipped("the dataset was not seen to draw random numbers")
        try:
            laws.workers_draw_apart(trace)
        except Violation as violation:
            raise Violation(f"{violation}. Seed it in each worker, from torch.initial_seed()") from None

    judge_streams(run.first, judge)


@KIND.should()
@laws.DISTINCT_EPOCHS
def distinct_epochs(run: Rehearsal) -> None:
    """That includes the model's own noise and dropout."""
    _judge_draws(run, laws.epochs_draw_apart, "Its seed must change with the epoch")
