"""Finds which checkpoint the resumed launch loaded, and sets each of its ranks beside the unbroken one."""

from dataclasses import dataclass

from audioref_conformance.engine.errors import CheckError
from audioref_conformance.kinds.toolkit import Skipped
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Checkpoint, Launch, Pass, Process, Rehearsal

NO_CHECKPOINT = "no checkpoint was written: lower the script's interval, or raise --budget"


@dataclass(frozen=True)
class Restart:
    """One rank, in both launches."""

    checkpoint: Checkpoint
    unbroken: Process
    resumed: Process

    @property
    def words(self) -> str:
        on_rank = f" on rank {self.resumed.rank}" * (len(self.resumed.launch.ranks) > 1)
        return f"after resuming from the checkpoint of update {self.checkpoint.update}{on_rank}"

    @property
    def time(self) -> float:
        """That of this rank's last step before the checkpoint."""
        steps = self.unbroken.of(e.Step)
        return max(step.time for step in steps if step.number <= (self.steps_at_checkpoint(step.optimizer) or 0))

    def steps_at_checkpoint(self, optimizer: str) -> int | None:
        saved = (weights for save in self.checkpoint.saves for weights in save.event.weights)
        return next((weights.steps for weights in saved if weights.optimizer == optimizer), None)

    def weights_then(self, optimizer: str) -> list[e.Weights]:
        """What the optimiser held at the checkpoint: on this rank, and on each that saved."""
        steps = self.steps_at_checkpoint(optimizer)
        saved = [weights for save in self.checkpoint.saves for weights in save.event.weights]
        both = [*self.unbroken.of(e.Weights), *saved]
        return [weights for weights in both if weights.optimizer == optimizer and weights.steps == steps]

    def states_then(self) -> list[e.State]:
        """As each rank saved, and as this rank's next round began. The script may have changed it in between."""
        saved = [save.event.state for save in self.checkpoint.saves]
        return saved + [state for state in self.unbroken.of(e.State) if state.update == self.checkpoint.update]

    @property
    def first_weights(self) -> list[e.Weights]:
        """What each optimiser held before its first resumed step."""
        return [weights for weights in self.resumed.of(e.Weights) if weights.steps == 0]

    @property
    def first_states(self) -> list[e.State]:
        return [state for state in self.resumed.of(e.State) if state.update == 0]


def restarts(run: Rehearsal) -> list[Restart]:
    """Raises ``Skipped`` unless the second launch loaded a checkpoint and took a step."""
    if not run.first.checkpoints:
        raise Skipped(NO_CHECKPOINT)
    if not (run.resumed and run.checkpoint):
        raise Skipped("the first launch didn't end well, so it was not resumed")
    resumed, advice = run.resumed, "give --resume-with the arguments that make it load {checkpoint}"
    if not resumed.updates:
        _explain_no_step(run, resumed, advice)
    candidates = [each for each in run.first.checkpoints if each.update <= run.checkpoint.update]
    opened = {event.path for _, event in resumed.all_of(e.Opened)}
    begun_with = {d for rank in resumed.ranks for state in rank.of(e.State) for d in state.parameters}
    begun_with |= {
        d for _, weights in resumed.all_of(e.Weights) if not weights.steps for d in weights.parameters.values()
    }
    untrained = {
        d for _, weights in run.first.all_of(e.Weights) if not weights.steps for d in weights.parameters.values()
    }

    def evidence(checkpoint: Checkpoint) -> tuple[int, bool, int]:
        saved = {d for save in checkpoint.saves for weights in save.event.weights for d in weights.parameters.values()}
        was_opened = any(save.path in opened for save in checkpoint.saves)
        return len((saved - untrained) & begun_with), was_opened, checkpoint.update

    loaded = max(candidates, key=evidence)
    if not any(evidence(loaded)[:2]):
        raise Skipped(f"the second launch didn't load the checkpoint: {advice}")
    unbroken = {rank.rank: rank for rank in run.first.ranks}
    return [Restart(loaded, unbroken[rank.rank], rank) for rank in resumed.ranks if rank.rank in unbroken]


def _explain_no_step(run: Rehearsal, resumed: Launch, advice: str) -> None:
    if resumed.ending.how in ("finished", "stopped"):
        raise Skipped("the resumed run had nothing left to do: let the script train for longer than its checkpoint")
    if resumed.got_to_its_checkpoint:
        raise Skipped("the resumed run failed before its first step: see run.finishes")
    cause = resumed.crash[1].cause if resumed.crash else resumed.last_output(3)
    if run.settings.resume_with:
        raise CheckError(f"with --resume-with, the script failed before it read its checkpoint: {cause}")
    raise Skipped(f"launched again, the script failed before it read its checkpoint, so {advice}: {cause}")


def next_batch(rank: Process, after: float) -> tuple[Pass, int] | None:
    """The last batch that is fetched before the first backward pass after that time, as its pass and its
    place there.
    """
    backward = next((each for each in rank.of(e.Backward) if each.time > after), None)
    places = [
        (f.time, each, n)
        for each in rank.epochs
        for n, f in enumerate(each.fetches)
        if backward and f.time < backward.time
    ]
    return max(places, key=lambda place: place[0])[1:] if places else None


def batch_at(place: tuple[Pass, int]) -> tuple[int, ...]:
    fetch = place[0].fetches[place[1]]
    return fetch.indices or fetch.rows
