"""Calls a padded module, and reads its output."""

import contextlib
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import hypothesis
import torch
from torch import Tensor, nn

from audioref_conformance.kinds.model_calls import (
    first_accepted,
    modules_behind,
    naming_the_layout,
    new_function,
    without_cudnn,
)
from audioref_conformance.kinds.models.padded_module.outputs import frames_and_marks
from audioref_conformance.kinds.models.padded_module.traits import PaddedModuleTrial
from audioref_conformance.kinds.toolkit import AdapterError, brief

# A first call on waves is this short, in case the subject attends from each sample to every other.
_FEW_SAMPLES = 960


@dataclass(frozen=True)
class Output:
    """``y`` is on the CPU as (B, ..., frames), where a pooled output has one frame. ``lengths`` are the subject's."""

    y: Tensor
    lengths: list[int] | None

    def real(self, row: int) -> Tensor:
        """The row's frames, up to its length if there is one."""
        return self.y[row, ..., : max(0, self.lengths[row])] if self.lengths else self.y[row]


class Driver:
    """A subject in evaluation mode. Items and batches go in with time first: (T, ...) and (B, T, ...).

    Attributes:
        traits: The subject's, with the ``vocabulary`` that was found.
        pad_value: What batches are padded with: 0, or its embedding's padding id.
        unit: A length that the subject takes.
        usual_chunk: The length of the chunks that it streams, unless it declares one.
        time_axis: That of its output; None if it pools time away.
        rate: Output frames for each input frame, rounded down where the subject's stride can't be told.
    """

    def __init__(self, trial: PaddedModuleTrial) -> None:
        self.trial, self.traits, self.function = trial, trial.traits, new_function(trial)
        self.modules = modules_behind(self.function).to(trial.device).eval()
        self.pad_value = 0
        self._find_vocabulary()
        usual_lengths = self.traits.lengths_to_try
        if self._suits_few_samples():
            self.usual_chunk = usual_lengths[0] // 3
        else:
            self._measure(usual_lengths)
            self.usual_chunk = self.unit // 3

    def item(self, seed: int, length: int) -> Tensor:
        """Noise with a level and an offset of its own, so that statistics differ between items, and from padding."""
        noise = self.traits.noise(seed, 1, length).movedim(self.traits.time_axis, 1)[0]
        if self.traits.vocabulary:
            ids = torch.randint(self.traits.vocabulary - 1, noise.shape, generator=torch.Generator().manual_seed(seed))
            return ids + (ids >= self.pad_value)
        item = (noise + 0.3 * noise.abs().mean() * (-1) ** seed) * (1 + seed % 3 / 2)
        return item.abs() + 1e-3 if self._magnitudes else item

    def junk(self, length: int) -> Tensor:
        """Loud noise, or other ids."""
        return self.item(50, length) * (1 if self.traits.vocabulary else 3)

    def batch(self, items: Sequence[Tensor], junk: bool = False) -> Tensor:
        """Padded with ``pad_value``, or with junk."""
        longest = max(items, key=len)
        filler = self.junk(len(longest)) if junk else torch.full_like(longest, self.pad_value)
        return torch.stack([torch.cat([item, filler[len(item) :]]) for item in items])

    def run(self, batch: Tensor, lengths: Sequence[int], graph: bool = False) -> Output:
        with torch.set_grad_enabled(graph):
            y, marks = self._call(self._laid_out(batch), lengths)
            y = self._frames_last(y, len(batch))
        return Output(y, self._lengths(marks, y))

    @torch.no_grad()
    def stream(self, chunk: Tensor, state: object) -> tuple[Tensor, object]:
        """The frames that ``f.stream`` gives for one item's next chunk, and its new state."""
        result = self.trial.enter(self.function.stream, self._laid_out(chunk[None]), state)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise AdapterError(f"f.stream(chunk, state) gave {brief(result)}, not (y, state)")
        return self._frames_last(frames_and_marks(result[0])[0], 1)[0], result[1]

    def alone(self, item: Tensor) -> Output:
        """The item's output without padding. If the subject refuses its length, the example is dropped."""
        try:
            return self.run(item[None], [len(item)])
        except Exception:
            if len(item) % self.unit == 0:
                raise
            self.trial.remark("it raises on some lengths, which were left out")
            hypothesis.reject()

    def own_frames(self, item: Tensor) -> Tensor:
        """The item's real frames alone. A last frame that is partly padding is real only if the subject counts it."""
        output = self.alone(item)
        if output.lengths is None and self._has_stride:
            return output.y[0, ..., : math.floor(len(item) * self.rate + 1e-9)]
        return output.real(0)

    def _find_vocabulary(self) -> None:
        """It takes ids if it accepts a batch of int64 ones, and they reach an embedding."""
        length, reached = self.traits.length or 48, []
        x = torch.ones(self.traits.noise(0, 2, length).shape, dtype=torch.long, device=self.trial.device)

        def note(layer: nn.Embedding, inputs: tuple[Tensor, ...]) -> None:
            # Positions count up, and a speaker's id is one number. A few ids may have been added at the ends.
            if inputs and (inputs[0] == 1).sum() >= 2 * length:
                reached.append(layer)

        embeddings = [layer for layer in self.modules.modules() if isinstance(layer, nn.Embedding)]
        if not embeddings:
            return
        with contextlib.ExitStack() as hooks, contextlib.suppress(Exception), torch.no_grad():
            for layer in embeddings:
                hooks.enter_context(layer.register_forward_pre_hook(note))
            self._call(x, [length] * 2)
            if reached:
                vocabulary = self.traits.vocabulary or min(layer.num_embeddings for layer in reached)
                self.traits, self.pad_value = replace(self.traits, vocabulary=vocabulary), reached[0].padding_idx or 0

    def _suits_few_samples(self) -> bool:
        """Whether a short wave shows all that a longer one would: it is pooled, or nearly each sample is a frame."""
        if self.traits.length or not self.traits.takes_waves:
            return False
        try:
            self._measure([_FEW_SAMPLES])
        except AdapterError:
            raise
        except Exception:
            return False
        return not self._magnitudes and (self.time_axis is None or 1 / 8 < self.rate <= 1)

    def _measure(self, lengths: Sequence[int]) -> None:
        """Takes the first of ``lengths`` that the subject accepts as ``unit``, and learns its output's form."""
        self._magnitudes = False
        with naming_the_layout(self.traits, lengths, lambda x, length: self._call(x, [length] * 2)):
            self.unit, (short, marks) = first_accepted(lengths, functools.partial(self._probe, 2))
        # What takes a logarithm or a root of its input is meant for magnitudes.
        self._magnitudes = bool(short.isnan().any())
        long, _ = self._probe(3, 3 * self.unit)
        self._ndim = short.ndim
        self.time_axis = self._find_time_axis(short, long)
        self._marks_padding = marks is not None and marks.ndim > 1 and not marks.flatten()[0]
        few, many = (self._frames_last(y, len(y)).shape[-1] for y in (short, long))
        self._has_stride = many == 3 * few
        self.rate = (many if self._has_stride else many - 1) / (3 * self.unit)
        self._lengths(marks, self._frames_last(short, 2))

    def _laid_out(self, batch: Tensor) -> Tensor:
        """A copy for the subject, which may write to it."""
        x = batch.movedim(1, self.traits.time_axis)
        return x.clone(memory_format=torch.contiguous_format).to(self.trial.device)

    def _frames_last(self, y: Tensor, rows: int) -> Tensor:
        if rows == 1 and y.ndim == self._ndim - 1:  # A bare squeeze() takes the axis of a batch of one.
            y = y[None]
        if y.shape[:1] != (rows,) or (self.time_axis is not None and y.ndim != self._ndim):
            raise AdapterError(f"{rows} items gave y of shape {tuple(y.shape)}, unlike the form of its first output")
        return y.cpu().reshape(rows, -1, 1) if self.time_axis is None else y.cpu().movedim(self.time_axis, -1)

    def _call(self, x: Tensor, lengths: Sequence[int]) -> tuple[Tensor, Tensor | None]:
        self.trial.restart_clock()
        x = x.to(self.trial.device)
        with without_cudnn():
            return frames_and_marks(self.trial.enter(self.function, x, torch.tensor(lengths, device=x.device)))

    def _probe(self, rows: int, length: int) -> tuple[Tensor, Tensor | None]:
        x = self._laid_out(torch.stack([self.item(row, length) for row in range(rows)]))
        with torch.no_grad():
            y, marks = self._call(x, [length] * rows)
        if y.shape[:1] != (rows,):
            raise AdapterError(f"{self._shapes(rows, length, y)}, whose first axis isn't the batch")
        if y.numel() == 0:
            raise ValueError(f"{self._shapes(rows, length, y)}, which is empty")
        return y, marks

    def _shapes(self, rows: int, length: int, y: Tensor) -> str:
        shape = tuple(self.traits.noise(0, rows, length).shape)
        return f"with layout={self.traits.layout!r}, x of shape {shape} gave y of shape {tuple(y.shape)}"

    def _find_time_axis(self, short: Tensor, long: Tensor) -> int | None:
        """The axis that grows with the input must be the declared one, counted from either end."""
        grown = [axis for axis in range(1, min(short.ndim, long.ndim)) if short.shape[axis] != long.shape[axis]]
        declared, own = self.traits.output_time_axis, self.traits.time_axis
        if declared is not None and -short.ndim < declared < short.ndim and grown in ([], [declared % short.ndim]):
            return declared % short.ndim
        if declared is None and grown in ([], [own], [own - len(self.traits.layout) + short.ndim]):
            return grown[0] if grown else None
        advice = f"declare output_time_axis={grown[0]}" if len(grown) == 1 else "return one with a single time axis"
        raise AdapterError(f"{self._shapes(3, 3 * self.unit, long)}, whose time isn't on the declared axis: {advice}")

    def _lengths(self, marks: Tensor | None, y: Tensor) -> list[int] | None:
        if marks is None or self.time_axis is None:
            return None
        if marks.shape == (len(y),) and marks.dtype != torch.bool and (marks == marks.long()).all():
            return marks.long().tolist()
        is_mask = marks.ndim > 1 and len(marks) == len(y) and ((marks == 0) | (marks == 1)).all()
        if not is_mask or marks[0].numel() != max(marks.shape[1:]):
            raise AdapterError(
                f"y of {len(y)} items and {y.shape[-1]} frames came with {brief(marks)} of shape "
                f"{tuple(marks.shape)}, which is neither whole lengths (B,) nor a mask (B, T)"
            )
        return (marks.flatten(1).bool() != self._marks_padding).sum(1).tolist()


@functools.lru_cache(maxsize=1)
def driver_of(trial: PaddedModuleTrial) -> Driver:
    """One model serves all the examples of a requirement, since a large one takes seconds to build."""
    return Driver(trial)
