"""A whole rehearsal: the first launch, a second one from its checkpoint, and any that a doubt calls for."""

import shutil
from dataclasses import replace

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.files import restore
from audioref_conformance.rehearsal.launching import check_program, launch
from audioref_conformance.rehearsal.recording import Checkpoint, Launch, Rehearsal
from audioref_conformance.rehearsal.settings import BATCHES, UPDATES_AFTER_CHECKPOINT, Orders, Settings, Workspace
from audioref_conformance.rehearsal.warden import guarded_workspace
from audioref_conformance.rehearsal.watching import Progress

_WANTS = {"ImportError": "a package is missing", "OSError": "it can't reach a file or a server"}
# What a script may raise when a loader is shorter than it expects.
_FROM_SHORT_PASSES = {"ZeroDivisionError", "StopIteration", "LookupError", "ValueError", "AssertionError", "NameError"}


def run_rehearsal(settings: Settings, progress: Progress, resume: bool, end_epoch: bool) -> Rehearsal:
    """Raises ``UsageError`` if the command never got to training.

    ``resume`` and ``end_epoch`` say whether a requirement needs those launches.
    """
    check_program(settings.command)
    with guarded_workspace() as workspace:
        first, doubt = _first_launch(settings, workspace, progress)
        _check_it_trained(first)
        rehearsal = Rehearsal(settings, workspace, first, doubt=doubt)
        if first.ending.how not in ("stopped", "finished"):
            return rehearsal
        if resume and (checkpoint := _checkpoint_to_resume(first)):
            rehearsal = replace(rehearsal, resumed=_resume(first, checkpoint, progress), checkpoint=checkpoint)
        return replace(rehearsal, uneven=_end_uneven_epoch(first, progress)) if end_epoch else rehearsal


def _resume(first: Launch, checkpoint: Checkpoint, progress: Progress) -> Launch:
    settings, workspace = first.orders.settings, first.orders.workspace
    if checkpoint.update in workspace.snapshot_updates():
        restore(workspace, workspace.snapshots / str(checkpoint.update))
    saved = frozenset(save.path for each in first.checkpoints for save in each.saves)
    arguments = [word.replace("{checkpoint}", checkpoint.path) for word in settings.resume_with]
    orders = replace(first.orders, name="resumed", checkpoint_files=saved)
    return launch(orders, [*settings.command, *arguments], progress)


def _end_uneven_epoch(first: Launch, progress: Progress) -> Launch | None:
    """Passes that are cut to one length hide what the script does when a rank runs out before the others."""
    lengths, settings, steps = _hidden_lengths(first), first.orders.settings, first.ranks[0].of(e.Step)
    if not (lengths and steps) or first.allows_uneven_ranks:
        return None
    seconds_an_update = (steps[-1].time - steps[0].time) / max(1, first.updates - 1)
    # Only a whole epoch shows a loop that stops at a count of its own.
    cuts = seconds_an_update * max(lengths) > settings.budget / 2
    updates = 2 * (settings.batches or BATCHES) if cuts else max(lengths)
    settings = replace(settings, steps=updates + 2, probes=False, step_ms=None, write_targets=None)
    restore(first.orders.workspace, None)
    orders = Orders(settings, first.orders.workspace, "uneven", cuts, shortest_share=min(lengths))
    return launch(orders, settings.command, progress)


def _hidden_lengths(first: Launch) -> set[int]:
    """The ranks' numbers of batches, where they differ for a training loader whose passes were cut."""
    for key in first.ranks[0].streams:
        epochs = [rank.streams[key][0] for rank in first.ranks if key in rank.streams]
        lengths = {each.length for each in epochs if each.length and not each.is_endless}
        if len(lengths) > 1 and any(each.is_cut for each in epochs):
            return lengths
    return set()


def _first_launch(settings: Settings, workspace: Workspace, progress: Progress) -> tuple[Launch, str]:
    """Our short passes may be what crashes a script, so one that crashes is launched again with whole ones."""
    cut = launch(Orders(settings, workspace, "first"), settings.command, progress)
    if not (cut.crash and cut.all_of(e.Shortened)) or cut.crash[1].unsimulated or "ImportError" in cut.crash[1].types:
        return cut, ""
    restore(workspace, None)
    shutil.rmtree(workspace.snapshots)
    workspace.snapshots.mkdir()
    whole = launch(Orders(settings, workspace, "first-uncut", cuts=False), settings.command, progress)
    if whole.ending.how != "stopped" or _passes(whole) > _passes(cut) or not cut.all_of(e.PassEnded):
        return whole, ""
    # It ran out of time before the place of the crash, which stands unless a short pass is a likely cause.
    if _FROM_SHORT_PASSES.isdisjoint(cut.crash[1].types):
        return cut, ""
    return (
        whole,
        f"with passes cut short it raised {cut.crash[1].cause}\nWith whole passes it didn't get that far in time",
    )


def _passes(run: Launch) -> int:
    return max((len(rank.passes) for rank in run.ranks), default=0)


def _check_it_trained(first: Launch) -> None:
    if first.updates or not (cause := _why_not_trained(first)):
        return
    output = first.last_output()
    shown = f"Its last output, from {first.orders.output}:\n{output}" if output else "It printed nothing."
    raise UsageError(f"nothing was rehearsed: {cause}\n{shown}")


def _why_not_trained(first: Launch) -> str:
    """Empty where the training itself went wrong, which is a finding."""
    ending, crash = first.ending, first.crash
    how = f" ({ending.cause})" if ending.cause else ""
    if not first.processes:
        return f"the command started no Python{how}."
    began_training = any(rank.has(e.Backward) or (rank.has(e.Fetched) and rank.has(e.State)) for rank in first.ranks)
    if crash and crash[1].unsimulated:
        return f"the script needs what only a real GPU can do. Try --device cpu or --device cuda.\n{crash[1].cause}"
    want = next((text for name, text in _WANTS.items() if crash and name in crash[1].types), "")
    if crash and "ImportError" in crash[1].types:
        want += f" from {crash[0].of(e.Started)[0].executable}"
    if crash and (want or not began_training):
        return f"the script failed before its first step{f', because {want}' * bool(want)}.\n{crash[1].cause}"
    if not first.all_of(e.TorchImported):
        return f"the command never imported torch{how}."
    if first.all_of(e.SkipsEveryStep):
        return ""
    if ending.how in ("stopped", "finished"):
        skipped_all = any(backward.scaled for _, backward in first.all_of(e.Backward))
        return "the script took no optimiser step" + (": its GradScaler skipped them all." if skipped_all else ".")
    return "" if began_training else f"the script failed before its first step{how}."


def _checkpoint_to_resume(first: Launch) -> Checkpoint | None:
    """The latest whose files were kept and that enough updates followed. Failing that, the last."""
    kept = [each for each in first.checkpoints if each.update in first.orders.workspace.snapshot_updates()]
    followed = [each for each in kept if each.update + UPDATES_AFTER_CHECKPOINT <= first.updates]
    with_optimizer = [each for each in followed if any(save.event.holds_optimizer for save in each.saves)]
    return next(reversed(with_optimizer or followed or kept or first.checkpoints), None)
