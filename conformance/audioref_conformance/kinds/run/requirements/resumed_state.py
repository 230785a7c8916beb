"""A resumed run has the state that the unbroken one had. State is compared, so the script needs no seed."""

from audioref_conformance.kinds.run import naming
from audioref_conformance.kinds.run.contract import KIND
from audioref_conformance.kinds.run.naming import Names
from audioref_conformance.kinds.run.restart import Restart, restarts
from audioref_conformance.kinds.run.several import judge_each
from audioref_conformance.kinds.toolkit import Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Rehearsal


@KIND.must()
def resumes_weights(run: Rehearsal) -> None:
    """On every rank the resumed run has the weights that the unbroken one had at that checkpoint, with its learned
    buffers and its weight averages.

    Each restart silently throws away part of what was learned, such as a critic, a codebook or the average that is
    shipped.
    """
    names = Names(run.first)
    for restart in restarts(run):
        present = {d for state in restart.first_states for d in (*state.parameters, *state.buffers.values())}
        if lost := _lost_parameters(restart, present):
            raise Violation(f"{restart.words}, {names.parameters(lost)} doesn't have the weights that it had then")
        if lost := _lost_buffers(restart, present):
            raise Violation(f"{restart.words}, {names.buffers(lost)} doesn't have the values that it had learned")
        if lost := _lost_averages(restart):
            raise Violation(
                f"{restart.words}, the average that the script keeps of {names.parameters(lost)} is not restored"
            )


def _lost_parameters(restart: Restart, present: set[int]) -> list[str]:
    lost = []
    for now in restart.first_weights:
        versions = restart.weights_then(now.optimizer)
        listed = [list(each.parameters.items()) for each in versions]
        for digest, *then in zip(now.parameters.values(), *listed, strict=False):
            # The first forward pass may have changed it already, as it does a codebook that is a parameter.
            if then and not any(old == digest or old in present for _, old in then):
                lost.append(then[0][0])
    return lost


def _lost_buffers(restart: Restart, present: set[int]) -> list[str]:
    calls = [call for call in restart.unbroken.of(e.Called) if call.update < restart.checkpoint.update]
    learned = dict.fromkeys(name for call in calls if call.differentiable for name in call.changed)
    then = restart.states_then()
    versions = {name: {state.buffers[name] for state in then if name in state.buffers} for name in learned}
    return [
        name for name, digests in versions.items() if digests and restart.first_states and digests.isdisjoint(present)
    ]


def _lost_averages(restart: Restart) -> list[str]:
    saved = [save.event.state for save in restart.checkpoint.saves if save.process is restart.unbroken]
    later = [state for state in restart.unbroken.of(e.State) if saved and state.time > saved[-1].time]
    still_there = next((state.averages for state in later if state.averages is not None), None)
    if not (still_there and restart.first_states):
        return []
    # A copy of the weights as they once were is no average.
    copies = {digest for weights in restart.unbroken.of(e.Weights) for digest in weights.parameters.values()}
    early = [each for each in restart.unbroken.of(e.CloseToWeights) if each.update < restart.checkpoint.update]
    copies |= {digest for each in early for digest in each.digests}
    averages = [each for each in still_there & (saved[-1].averages or frozenset()) if each[2] not in copies]
    # By device, so that the loaded checkpoint's own tensors on the CPU don't count for an average on the GPU.
    devices = {"cuda"} & {device for _, device, _ in averages} or {"cpu"}
    present = {
        digest for state in restart.first_states for _, device, digest in state.averages or () if device in devices
    }
    return sorted({name for name, device, digest in averages if device in devices and digest not in present})


@KIND.must()
def resumes_optimizers(run: Rehearsal) -> None:
    """On every rank the resumed run has the optimisers' state and the loss scale that the unbroken one had.

    Adam's moments start from nothing at the full rate, so each restart gives the model a jolt that can undo hours of
    training.
    """
    names = Names(run.first)

    def judge(restart: Restart) -> None:
        pairs = [(now, then) for now in restart.first_weights if (then := restart.weights_then(now.optimizer))]
        if not pairs:
            raise Skipped("no optimiser of the first launch stepped in the second")
        for now, then in pairs:
            if not any(old.state.items() <= now.state.items() for old in then):
                differing = {key.partition(".")[2] for key, _ in then[0].state.items() - now.state.items()}
                state = "has other values" if now.state else "has no state"
                found = f"{restart.words}, {names.optimizer(now.optimizer)} {state}"
                raise Violation(f"{found}: its {naming.listed(sorted(differing))} are not restored")
        then_scales = {state.scales for state in restart.states_then() if state.scales}
        now_scales = [state.scales for state in restart.first_states if state.scales]
        if then_scales and now_scales and then_scales.isdisjoint(now_scales):
            (old, old_steps), (new, new_steps) = max(then_scales)[0], now_scales[0][0]
            raise Violation(
                f"{restart.words}, the GradScaler is not restored: it has a scale of {new:,.0f} and "
                f"{new_steps} good steps, "
                f"and had {old:,.0f} and {old_steps}"
            )

    judge_each(restarts(run), judge)
