"""Hooks on module calls, backward passes and optimiser steps, which give the moments of a run."""

import functools
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node
from torch.optim import Optimizer

from audioref_conformance.rehearsal.patching import Function, around
from audioref_conformance.rehearsal.recorder import moments
from audioref_conformance.rehearsal.recorder.moments import in_main_thread, observe, run


@dataclass(eq=False)
class Call:
    """One call of a module. ``notes`` carries what a listener saw at its beginning to its end."""

    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_outermost: bool
    with_gradients: bool
    output: Any = None
    notes: dict[str, Any] = field(default_factory=dict)


class _Depth:
    calls = backwards = steps = 0


@around(nn.Module, "__call__")
def _call_module(real: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    # DistributedDataParallel's broadcast of buffers is not the model's doing.
    is_wrapper = isinstance(module, nn.parallel.DistributedDataParallel)
    if is_wrapper or run.loading or _Depth.backwards or not in_main_thread():
        return real(module, *args, **kwargs)
    call = Call(module, args, kwargs, _Depth.calls == 0, torch.is_grad_enabled())
    moments.call_began(call)
    _Depth.calls += 1
    try:
        call.output = real(module, *args, **kwargs)
    finally:
        _Depth.calls -= 1
    moments.call_ended(call)
    return call.output


@around(torch.autograd, "_engine_run_backward")
def _run_backward(real: Function, roots: Any, *args: Any, **kwargs: Any) -> Any:
    if run.loading:
        return real(roots, *args, **kwargs)
    tensors = [root for root in roots if isinstance(root, Tensor)]
    nodes, leaves = observe(_graph_of, tensors, kwargs.get("inputs", args[3] if len(args) > 3 else ())) or ([], [])
    if not kwargs.get("accumulate_grad"):
        moments.differentiation_began(nodes)
        return real(roots, *args, **kwargs)
    if _Depth.backwards:  # Reentrant checkpointing: a part of the pass that is under way.
        _leaves_under_way.extend(leaves)
        return real(roots, *args, **kwargs)
    run.backwards += 1
    _leaves_under_way[:] = leaves
    moments.backward_began(tensors, nodes, leaves)
    _Depth.backwards += 1
    try:
        result = real(roots, *args, **kwargs)
    finally:
        _Depth.backwards -= 1
    moments.backward_ended(tensors, nodes, list(_leaves_under_way))
    _leaves_under_way.clear()
    return result


_leaves_under_way: list[Tensor] = []


def _graph_of(roots: list[Tensor], inputs: Any) -> tuple[list[Node], list[Tensor]]:
    """The nodes, nearest first, and the tensors that will get a gradient."""
    nodes = [root.grad_fn for root in roots if root.grad_fn is not None]
    seen = set(nodes)
    for node in nodes:
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)
    leaves = [node.variable for node in nodes if type(node).__name__ == "AccumulateGrad"]  # type: ignore[attr-defined]
    wanted = set(map(id, inputs or leaves))
    return nodes, [leaf for leaf in leaves if id(leaf) in wanted]


def _step(real: Function, optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
    if _Depth.steps:  # A wrapped optimiser, or a base class.
        return real(optimizer, *args, **kwargs)
    closure: Any = kwargs.get("closure", args[0] if args else None)
    began = False

    def begin() -> None:
        nonlocal began
        if not began:
            began = True
            run.attempts += 1
            moments.step_began(optimizer)

    def run_closure(*given: Any, **named: Any) -> Any:
        loss = closure(*given, **named)
        begin()  # Lightning's forward and backward passes run in the closure.
        return loss

    if not callable(closure):
        begin()
    elif "closure" in kwargs:
        kwargs["closure"] = run_closure
    else:
        args = (run_closure, *args[1:])
    _Depth.steps += 1
    try:
        result = real(optimizer, *args, **kwargs)
    finally:
        _Depth.steps -= 1
    if began:
        moments.step_ended(optimizer)
    return result


def _hook_step(step: Function, hook: Function = Optimizer.profile_hook_step) -> Function:
    """torch passes the ``step`` of each class of optimiser through here."""
    hooked = hook(step)
    return functools.wraps(hooked)(lambda *args, **kwargs: _step(hooked, *args, **kwargs))


Optimizer.profile_hook_step = staticmethod(_hook_step)  # type: ignore[assignment]
