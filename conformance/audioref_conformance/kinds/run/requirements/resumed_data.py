"""A resumed run goes on with the next batch."""

from audioref_conformance.kinds.run import naming
from audioref_conformance.kinds.run.contract import KIND
from audioref_conformance.kinds.run.restart import Restart, batch_at, next_batch, restarts
from audioref_conformance.kinds.run.several import judge_each
from audioref_conformance.kinds.toolkit import Skipped, Violation, brief
from audioref_conformance.rehearsal.recording import Pass, Rehearsal


@KIND.should()
def resumes_data(run: Rehearsal) -> None:
    """The resumed run goes on with the next batch. After a whole epoch, a new random order will do.

    After each restart some items are trained on twice and others wait, and a run that is often preempted never sees
    the end of its data.
    """
    judge_each(restarts(run), _expect_next_batch)


def _expect_next_batch(restart: Restart) -> None:
    wanted, got = next_batch(restart.unbroken, restart.time), next_batch(restart.resumed, 0)
    if not (wanted and got):
        raise Skipped("no batch of a DataLoader was trained on after the checkpoint, in one launch or the other")
    # A trainer that reads ahead holds fewer batches at the end of a pass, which the rehearsal's cut has moved.
    ahead = (next_batch(restart.unbroken, 0) or wanted)[1]
    if batch_at(wanted) in [batch_at((got[0], place)) for place in range(max(0, got[1] - ahead), got[1] + 1)]:
        return
    time = restart.time
    earlier = [
        each for each in restart.unbroken.epochs if each.began.time < time and each.loader.line == got[0].loader.line
    ]
    at_boundary = wanted[0] not in earlier
    cut_off = earlier[-1].order.batches[len(earlier[-1].fetches) :] if earlier and earlier[-1].order else []
    if at_boundary and batch_at(got) in cut_off[:3]:
        return  # It goes on in the part of the epoch that the rehearsal had cut off.
    what = f"{restart.words}, {naming.loader(got[0].loader)}"
    if (repeated := _repeated_epoch(restart, got[0])) is not None:
        done = (
            "had finished"
            if at_boundary or repeated < len(earlier) - 1
            else f"was {naming.count(wanted[1], 'batch')} into"
        )
        raise Violation(f"{what} repeats epoch {repeated} from its first batch, which the unbroken run {done}")
    if not got[0].fetches[0].indices:
        raise Skipped("the batches of a stream with random crops can't be told apart")
    if not at_boundary:
        raise Violation(
            f"{what} gives the items {brief(list(batch_at(got)))}. The unbroken run went on in its epoch, with "
            f"{brief(list(batch_at(wanted)))}"
        )


def _repeated_epoch(restart: Restart, got: Pass) -> int | None:
    """The epoch before the checkpoint whose batches the resumed run begins with, if it had an order of its own."""
    time, first = restart.time, [fetch.indices or fetch.rows for fetch in got.fetches]
    epochs = [each for each in restart.unbroken.epochs if each.loader.line == got.loader.line]
    alike = [
        n
        for n, each in enumerate(epochs)
        if [f.indices or f.rows for f in each.fetches[: len(first)]] == first[: len(each.fetches)]
    ]
    return max((number for number in alike if epochs[number].began.time < time), default=None)
