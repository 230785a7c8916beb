"""Names modules, parameters and buffers as the user would: by the variable that holds the model, then by their path."""

import itertools
import weakref
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.utils.weak import WeakIdKeyDictionary

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Census, ModuleFacts
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, around
from audioref_conformance.rehearsal.recorder import moments
from audioref_conformance.rehearsal.recorder.moments import run

_WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel)
_WRAPPED = ("_forward_module", "_orig_mod", "_fsdp_wrapped_module")
_VAGUE = {"self", "_", "m", "module", "mod", "each", "obj", "part", "args"}

_places: Any = WeakIdKeyDictionary()
_names: Any = WeakIdKeyDictionary()
_roots: dict[str, weakref.ref[nn.Module]] = {}
_loose_numbers = itertools.count(1)


class _Pending:
    new_modules = False


@around(nn.Module, "__init__", "__setstate__")
def _note_module(real: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
    real(module, *args, **kwargs)
    if not run.loading:
        # Past the module's own constructors, to the line that asked for it.
        callers = (f for f in lines.frames() if not (f.f_code.co_name == "__init__" and _is_method_of(f, module)))
        _places[module] = lines.nearest((frame.f_code.co_filename, frame.f_lineno) for frame in callers)
        _Pending.new_modules = True


def _is_method_of(frame: Any, module: nn.Module) -> bool:
    return any(getattr(vars(base).get("__init__"), "__code__", None) is frame.f_code for base in type(module).__mro__)


def unwrapped(module: nn.Module) -> nn.Module:
    """Without what data parallelism, the compiler or a trainer has put around it."""
    while len(module._modules) == 1 and not (module._parameters or module._buffers):
        ((key, inner),) = module._modules.items()
        if inner is None or not (isinstance(module, _WRAPPERS) or key in _WRAPPED):
            break
        module = inner
    return module


def name_of(thing: nn.Module | Tensor) -> str:
    """Of a module or a parameter."""
    if isinstance(thing, nn.Module):
        return _names.get(unwrapped(thing)) or type(thing).__name__
    if thing not in _names:
        _names[thing] = f"tensor {next(_loose_numbers)} of shape {'×'.join(map(str, thing.shape)) or 1}"
        tell(Census({}, {_names[thing]: tuple(thing.shape)}))
    return _names[thing]


def described(module: nn.Module) -> str:
    return f"`{name_of(module)}` ({type(module).__name__}, made at {lines.shown(_places.get(module, ('', 0)))})"


def is_named(thing: nn.Module | Tensor) -> bool:
    return thing in _names


def roots() -> list[nn.Module]:
    """The modules that have parameters or buffers, and are part of no other."""
    return [root for reference in _roots.values() if (root := reference()) is not None]


def kept_buffers(module: nn.Module, recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
    """The buffers that a ``state_dict`` holds, and the parameters that get no gradient, by name."""
    for owner in module.modules() if recurse else [module]:
        for name, buffer in owner._buffers.items():
            if buffer is not None and name not in owner._non_persistent_buffers_set:
                yield f"{name_of(owner)}.{name}", buffer
        for name, parameter in owner._parameters.items():
            if parameter is not None and not parameter.requires_grad:
                yield f"{name_of(owner)}.{name}", parameter


@moments.call_began.listen
def _count_before_call(call: Any) -> None:
    if call.is_outermost:
        take()


@moments.backward_began.listen
@moments.step_began.listen
def take(*_: Any) -> None:
    """Name what has been made since the last time."""
    if not _Pending.new_modules:
        return
    _Pending.new_modules = False
    modules = [module for module in list(_places.keys()) if unwrapped(module) is module]
    children = {id(unwrapped(child)) for module in modules for child in module.children()}
    census = Census({}, {})
    if not (run.backwards > 1 or run.attempts):
        _forget_adopted(children, census)
    for root in (module for module in modules if id(module) not in children):
        if next(itertools.chain(root.parameters(), root.buffers()), None) is not None:
            name = _names.get(root) or _new_root_name(root)
            _roots[name] = weakref.ref(root)
            _name_parts(root, name, census)
    if census.modules or census.shapes:
        tell(census)


def _forget_adopted(children: set[int], census: Census) -> None:
    """A module that was called while its model was under construction has since become a part of that."""
    for name, reference in list(_roots.items()):
        if id(root := reference()) in children and root is not None:
            del _roots[name]
            census.renamed.append(name)
            for thing in itertools.chain(root.modules(), root.parameters()):
                _names.pop(thing, None)


def _name_parts(module: nn.Module, name: str, census: Census) -> None:
    if module not in _names:
        _names[module] = name
        is_norm = isinstance(module, nn.modules.batchnorm._NormBase)
        census.modules[name] = ModuleFacts(type(module).__name__, lines.shown(_places.get(module, ("", 0))), is_norm)
    for key, parameter in module._parameters.items():
        if parameter is not None and parameter not in _names:
            _names[parameter] = f"{_names[module]}.{key}"
            census.shapes[_names[parameter]] = () if is_lazy(parameter) else tuple(parameter.shape)
    for key, child in module.named_children():
        _name_parts(unwrapped(child), f"{_names[module]}.{key}", census)


def _new_root_name(root: nn.Module) -> str:
    base = next(_variables_holding(root), type(root).__name__)
    numbered = (f"{base} #{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([base], numbered) if name not in _roots or _roots[name]() is None)


def _variables_holding(root: nn.Module) -> Iterator[str]:
    """In the user's own frames, outermost first."""
    for frame in reversed([frame for frame in lines.frames() if lines.is_users(frame.f_code.co_filename)]):
        variables = lines.variables_of(frame)
        for name, value in [*variables.items(), *getattr(variables.get("self"), "__dict__", {}).items()]:
            if issubclass(type(value), nn.Module) and unwrapped(value) is root and name not in _VAGUE:
                yield name
