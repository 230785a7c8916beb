"""Tries the step's own modules, in evaluation mode, with other rows beside an item and with more padding after it."""

import contextlib
import re
from typing import Any

import torch
from torch import Tensor, nn

from audioref_conformance.engine.errors import Interruption, Violation
from audioref_conformance.laws.batches import ignores_padding_amount, rows_independent
from audioref_conformance.laws.rounding import rounding
from audioref_conformance.rehearsal.events import Probed
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import census, moments
from audioref_conformance.rehearsal.recorder.hooks import Call
from audioref_conformance.rehearsal.recorder.probes import copies
from audioref_conformance.rehearsal.recorder.probes.padding import Padding, paddings_of
from audioref_conformance.rehearsal.recorder.probes.replay import KeptCall
from audioref_conformance.rehearsal.recorder.tensors import tensors_in

CLAIMS = ("rows_independent", "ignores_padding")
_DEEPEST, _MOST_TRIES = 4, 8
# Strides of up to 2⁵ then fall on the same frames.
_MORE_FRAMES = 32
# Critics and losses may compare the rows of a batch by design, and are never deployed.
_FOR_TRAINING_ONLY = re.compile("discrim|critic|loss|criterion|mixup|augment", re.IGNORECASE)

_outermost: list[KeptCall] = []
_open: list[KeptCall | None] = []


def _rows_of(batch: Any) -> int:
    largest = max(tensors_in(batch), key=Tensor.numel, default=None)
    return len(largest) if largest is not None and largest.ndim > 1 else 0


def suits(batch: Any) -> bool:
    return _rows_of(batch) > 1


def begin(batch: Any) -> None:
    rows, seen = _rows_of(batch), set()

    def keep(call: Call) -> None:
        kept, module = None, census.unwrapped(call.module)
        if len(_open) < _DEEPEST and id(module) not in seen and _is_a_model(module):
            seen.add(id(module))
            with contextlib.suppress(Exception):
                kept = KeptCall.of(call.module, call.args, call.kwargs)
                next((outer.inner for outer in reversed(_open) if outer), _outermost).append(kept)
        _open.append(kept)

    def probe(*_: Any) -> None:
        try:
            moments.run.loading = True  # So that our own calls are no moments.
            _probe_all(rows)
        finally:
            copies.end()

    moments.call_began.listen_openly(keep)
    moments.call_ended.listen_openly(lambda call: _open.pop() if _open else None)
    moments.backward_began.listen_openly(probe)


def _is_a_model(module: nn.Module) -> bool:
    name = f"{type(module).__name__} {census.name_of(module)}"
    return next(module.parameters(), None) is not None and not _FOR_TRAINING_ONLY.search(name)


def _probe_all(rows: int) -> None:
    for device in ("cuda", "cpu"):
        torch.set_autocast_enabled(device, False)
    for root in census.roots():
        root.eval()
    for claim, judge in zip(CLAIMS, (_judge_rows, _judge_padding), strict=True):
        waiting, tries = list(_outermost), 0
        # What a module gives is what counts. Its parts are tried only where that can't be judged.
        while waiting and tries < _MOST_TRIES:
            call = waiting.pop(0)
            try:
                judged = judge(call, rows)
            except Violation as violation:
                judged = True
                tell(Probed(claim, False, str(violation)))
            except (Exception, Interruption) as error:
                judged = False
                tell(Probed(claim, None, f"{census.described(call.module)} can't be judged by itself: {error!r:.200}"))
            else:
                if judged:
                    tell(Probed(claim))
            tries += judged is not None
            if not judged:
                waiting += call.inner


def _judge_rows(call: KeptCall, rows: int) -> bool | None:
    """Whether it could be judged, or None if it wasn't even called."""
    batched = {place: tensor for place, tensor in call.tensors.items() if tensor.ndim and len(tensor) == rows}
    data = [place for place, tensor in batched.items() if tensor.ndim > 1]
    if not data:
        return None
    place = max(data, key=lambda each: (batched[each].is_floating_point(), batched[each].numel()))
    outputs, turned = call.outputs({}), call.outputs({each: tensor.roll(1, 0) for each, tensor in batched.items()})
    # An output has a row for each item if it turns with them. Scores of rows against rows turn along two axes.
    by_row = [n for n, (a, b) in enumerate(zip(outputs, turned, strict=True)) if _is_turned(a, b, rows)]
    if not by_row:
        return False
    changed: dict[int, Tensor] = {}

    def first_row(batch: Tensor) -> Tensor:
        changed[place] = batch
        made = call.outputs(changed)
        return torch.cat([made[number][0].flatten() for number in by_row])

    try:
        rows_independent(first_row, batched[place], 0)
    except Violation as violation:
        culprit = call.innermost_at_fault(
            changed, lambda a, b: _differs(a[0], b[0]) if a.shape == b.shape and a.ndim and len(a) == rows else None
        )
        raise Violation(
            _finding(call, culprit, "an item's output depends on the other rows of its batch", violation)
        ) from None
    return True


def _is_turned(output: Tensor, turned: Tensor, rows: int) -> bool:
    is_shaped = (
        output.ndim > 1 and len(output) == rows and output.shape == turned.shape and output.shape != (rows, rows)
    )
    return is_shaped and not _differs(output.roll(1, 0), turned) and _differs(output, turned)


def _differs(one: Tensor, other: Tensor) -> bool:
    return bool(((one - other).abs() > 10 * rounding(one)).any())


def _judge_padding(call: KeptCall, rows: int) -> bool | None:
    paddings = paddings_of(call, rows)
    return max((_judge_one_padding(call, padding) for padding in paddings), default=None)


def _judge_one_padding(call: KeptCall, padding: Padding) -> bool:
    padded = padding.more(call, _MORE_FRAMES * max(1, padding.width // 256))
    pairs = list(zip(call.outputs({}), call.outputs(padded), strict=True))
    masks = {n: real for n, pair in enumerate(pairs) if (real := padding.real_frames(*pair)) is not None and real.any()}
    if not masks:
        return False
    place = max(padded, key=lambda each: (padded[each].is_floating_point(), padded[each].numel()))

    def real_values(outputs: list[Tensor]) -> Tensor:
        return torch.cat([_cut_to(outputs[number], real)[real] for number, real in masks.items()])

    def differs(short: Tensor, long: Tensor) -> bool | None:
        real = padding.real_frames(short, long)
        return None if real is None else _differs(short[real], _cut_to(long, short)[real])

    try:
        ignores_padding_amount(
            lambda x: real_values(call.outputs({place: x})),
            call.tensors[place],
            lambda: real_values([b for _, b in pairs]),
        )
    except Violation as violation:
        culprit = call.innermost_at_fault(padded, differs)
        raise Violation(_finding(call, culprit, "more padding changes the real frames", violation)) from None
    return True


def _cut_to(tensor: Tensor, like: Tensor) -> Tensor:
    return tensor[tuple(map(slice, like.shape))]


def _finding(call: KeptCall, culprit: nn.Module, what: str, violation: Violation) -> str:
    numbers = re.sub(r"^.*?output(?: at \[.*?\])? is ", "one value is ", str(violation))
    cause = f". The first module at fault is {census.described(culprit)}" * (culprit is not call.module)
    return f"in {census.described(call.module)}, {what}: {numbers}{cause}"
