"""Tells of the parts that a target can be written for, as the run uses them."""

import inspect
import os
import re
import sys
import types
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor, nn
from torch.utils import data
from torch.utils.weak import WeakIdKeyDictionary

from audioref_conformance.rehearsal import lines, parts
from audioref_conformance.rehearsal.events import LoaderFacts, OriginSeen, PartSeen
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import census, codebooks, items, moments
from audioref_conformance.rehearsal.recorder.arguments import call_of, described, recipe_of
from audioref_conformance.rehearsal.recorder.codebooks import Coding
from audioref_conformance.rehearsal.recorder.hooks import Call
from audioref_conformance.rehearsal.recorder.moments import is_early, run
from audioref_conformance.rehearsal.recorder.operations import name_of, on_operation
from audioref_conformance.rehearsal.recorder.probes.padding import Padding, paddings_of
from audioref_conformance.rehearsal.recorder.probes.replay import KeptCall
from audioref_conformance.rehearsal.recorder.ranks import is_first_rank
from audioref_conformance.rehearsal.recorder.tensors import quick_digest, tensors_in
from audioref_conformance.rehearsal.recorder.training_loaders import trained_on
from audioref_conformance.rehearsal.values import SCRIPT, Made, Missing, setting

_MEL, _NO_FRONT_END = re.compile("(?<![a-z])mel|Mel|[Ff][Bb]ank"), re.compile("loss|dataset|collat|gan", re.IGNORECASE)
_LOSS = re.compile("loss|criterion", re.IGNORECASE)
# They have nothing of the user's to get wrong, or only pass on what another sampler gives.
_PLAIN_SAMPLERS = (data.SequentialSampler, data.RandomSampler, data.BatchSampler)
_TRAINERS = ("accelerate.", "lightning", "pytorch_lightning.")
_OWN_HANDLE = "audioref.sampling.bucket.TrainersHandle"
_MOST_TRIES, _MOST_PADDED = 6, 12

_told: set[Any] = set()


def _tell_once(key: Any, part: parts.Part) -> None:
    if key not in _told:
        _told.add(key)
        tell(PartSeen(part))


@moments.step_ended.listen
def _tell_of_origin(optimizer: Any) -> None:
    if parts.Origin in _told or not is_first_rank():
        return
    _told.add(parts.Origin)
    main, root = sys.modules[SCRIPT], f"{run.orders.workspace.root}/"
    paths = [os.path.abspath(path) for path in sys.path if not os.path.abspath(path).startswith(root)]
    variables = {
        name: described(value)
        for name, value in vars(main).items()
        if not (name.startswith("__") or callable(value) or isinstance(value, types.ModuleType))
    }
    folder = "" if f"{os.getcwd()}/".startswith(root) else os.getcwd()
    script = os.path.abspath(getattr(main, "__file__", ""))
    tell(OriginSeen(parts.Origin(folder, paths, script, main.__package__ or "", variables)))


def _module_facts(call: Call) -> tuple[Any, ...]:
    """The fields of a ``ModulePart``."""
    module = census.unwrapped(call.module)
    arguments = {
        name: Missing(f"the tensor {name}") if next(tensors_in(value), None) is not None else described(value)
        for name, value in _arguments(call).items()
    }
    size = sum(parameter.numel() for parameter in module.parameters())
    return type(module).__name__, census.described(module), recipe_of(module), size, arguments


def _arguments(call: Call) -> dict[str, Any]:
    # The class's, since a trainer may have put a wrapper on the object.
    names = list(inspect.signature(type(census.unwrapped(call.module)).forward).parameters)[1:]
    return dict(zip(names, call.args, strict=False)) | call.kwargs


# Quantisers

_buffers_after: Any = WeakIdKeyDictionary()


def _buffers(module: nn.Module) -> list[int]:
    return [quick_digest(buffer) for _, buffer in census.kept_buffers(module)]


@moments.call_began.listen
def _note_if_moved(call: Call) -> None:
    if call.module in _buffers_after:
        call.notes["moved by the loop"] = _buffers_after.pop(call.module) != _buffers(call.module)


@codebooks.coded.listen
def _tell_of_quantizers(outermost: Coding) -> None:
    """Of the wrappers in it, those that ``check`` knows: the innermost stack, and the innermost stage with a loss."""
    if not (is_early() and is_first_rank()):
        return
    chain = [outermost]
    while chain[-1].inner:
        chain.append(chain[-1].inner[0])
    stacks = [each for each in chain if len(each.inner) > 1 or not each.has_index_per_vector]
    stages = chain[chain.index(stacks[-1]) + 1 :] if stacks else chain
    with_loss = [each for each in stages if any(map(_may_be_loss, tensors_in(each.call.output)))]
    for coding in stacks[-1:] + (with_loss[-1:] or stages[:1]):
        module, moved = coding.call.module, coding.call.notes.get("moved by the loop", False)
        _buffers_after[module] = _buffers(module)
        facts = tuple(coding.x.shape), codebooks.size_of(chain[-1].call.module), coding in stacks, moved
        _tell_once((type(module), moved), parts.Quantizer(*_module_facts(coding.call), *facts))  # type: ignore[call-arg]


def _may_be_loss(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.ndim <= 1


# Padded modules

_tries: Counter[type] = Counter()
_padded: dict[type, bool] = {}  # Whether it takes just one padded tensor.
_whole: list[Call] = []  # A call under way of such a module, whose own parts are then left alone.


@moments.call_began.listen
def _tell_if_padded(call: Call) -> None:
    kind = type(census.unwrapped(call.module))
    if call.is_outermost:
        _whole.clear()
    is_training = call.with_gradients or call.module.training
    if _whole or not (is_early() and is_training and is_first_rank()) or _LOSS.search(kind.__name__):
        return
    tensors = [each for each in tensors_in([call.args, call.kwargs]) if each.ndim]
    if kind not in _padded and len(tensors) > 1 and _tries[kind] < _MOST_TRIES and len(_padded) < _MOST_PADDED:
        _tries[kind] += 1
        if paddings := paddings_of(KeptCall.of(call.module, call.args, call.kwargs), len(tensors[0])):
            part = _padded_part(call, paddings[0])
            _padded[kind] = part.marks is not None
            _tell_once(kind, part)
    if _padded.get(kind):
        _whole.append(call)


@moments.call_ended.listen
def _leave(call: Call) -> None:
    if call in _whole:
        _whole.clear()


def _padded_part(call: Call, padding: Padding) -> parts.Padded:
    part = parts.Padded(*_module_facts(call))
    tensors = {name: value for name, value in _arguments(call).items() if isinstance(value, Tensor)}
    if len(tensors) != 2 or len(list(tensors_in([call.args, call.kwargs]))) != 2:
        return part
    (name, marks), (part.data, x) = sorted(tensors.items(), key=lambda each: (each[1].ndim > 1, len(each[1].unique())))
    shortest, dtype = padding.lengths.index(min(padding.lengths)), str(marks.dtype).removeprefix("torch.")
    if marks.ndim == 1:
        part.marks = parts.Marks(name, "lengths" if padding.shares is None else "shares", dtype)
    else:
        row = marks[shortest].flatten()
        part.marks = parts.Marks(name, "mask", dtype, tuple(marks.shape), row[0].item(), row[-1].item())
    part.shape, part.takes_ids = tuple(x.shape), not x.is_floating_point()
    part.time_axis = max(axis for axis, size in enumerate(x.shape) if size == padding.width)
    part.pads_with_zeros = not x[shortest].movedim(part.time_axis - 1, 0)[min(padding.lengths) :].any()
    return part


# Mel front ends


@on_operation(lambda operation: name_of(operation) in ("_fft_r2c", "stft"))
def _tell_of_front_end(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
    """The innermost of those round this FFT that is given its sample rate; or else the outermost."""
    part = None
    for part in _front_ends(args[0].requires_grad) if is_early() else ():
        if isinstance(part.recipe, Made) and setting(part.recipe, "sample_rate"):
            break
    if part:
        _tell_once((repr(part.recipe), part.in_loss), part)


def _front_ends(in_loss: bool) -> Iterator[parts.MelFrontEnd]:
    """The functions and modules in the stack that have "mel" in their names, innermost first."""
    for frame in lines.frames():
        function, owner = frame.f_code.co_name, _self_of(frame)
        name = function if owner is None else type(owner).__name__
        is_call = owner is None or not function.startswith("_")
        if is_call and _MEL.search(f"{name} {function}") and not _NO_FRONT_END.search(f"{name} {function}"):
            recipe, method = (_call_in(frame), "") if owner is None else (recipe_of(owner), function)
            where = f"`{name}` (defined at {lines.shown((frame.f_code.co_filename, frame.f_code.co_firstlineno))})"
            yield parts.MelFrontEnd(name, where, recipe, method, in_loss)


def _self_of(frame: types.FrameType) -> Any:
    return lines.variables_of(frame).get("self") if frame.f_code.co_varnames[:1] == ("self",) else None


def _call_in(frame: types.FrameType) -> Made | Missing:
    function, names = frame.f_globals.get(frame.f_code.co_name), inspect.getargs(frame.f_code).args
    if not (callable(function) and names):
        return Missing(f"the local function {frame.f_code.co_name}")
    variables = lines.variables_of(frame)
    return call_of(function, function, (), {name: variables[name] for name in names[1:] if name in variables})


# Datasets and samplers


@trained_on.listen
def _tell_of_data(facts: LoaderFacts, loader: data.DataLoader) -> None:
    def part_of(thing: Any, describe: Any = None) -> tuple[str, str, Made | Missing]:
        name = type(thing).__name__
        return name, f"`{name}` (in the loader made at {facts.line})", recipe_of(thing, describe)

    def without_dataset(value: Any) -> Any:
        return parts.THE_DATASET if value is loader.dataset or isinstance(value, data.Dataset) else described(value)

    for dataset in _datasets_in(loader.dataset):
        _tell_once(type(dataset), parts.Dataset(*part_of(dataset), facts.number))
    for sampler, gives_batches in _samplers_in(loader) if facts.sampler else ():
        sizes = items.length_of(loader.dataset), gives_batches
        _tell_once(type(sampler), parts.Sampler(*part_of(sampler, without_dataset), *sizes))


def _datasets_in(dataset: Any) -> Iterator[Any]:
    if isinstance(dataset, data.ConcatDataset | data.ChainDataset):
        for part in dataset.datasets:
            yield from _datasets_in(part)
    elif isinstance(dataset, data.Subset) or type(dataset).__module__.startswith(_TRAINERS):
        yield from _datasets_in(dataset.dataset)
    elif not isinstance(dataset, data.TensorDataset | list | Tensor):
        yield dataset


def _samplers_in(loader: data.DataLoader) -> Iterator[tuple[Any, bool]]:
    """From the outside in, each with whether it gives batches."""
    sampler, gives_batches = loader._index_sampler, loader.batch_sampler is not None
    while sampler is not None:
        name = f"{type(sampler).__module__}.{type(sampler).__name__}"
        if type(sampler) not in _PLAIN_SAMPLERS and not name.startswith((*_TRAINERS, _OWN_HANDLE)):
            yield sampler, gives_batches
        inner = getattr(sampler, "__dict__", {}).get
        gives_batches = inner("batch_sampler") is not None
        sampler = inner("batch_sampler" if gives_batches else "sampler")
