"""Fits a quantiser to the kind ``quantizer`` or ``residual_quantizer``, or else to ``tokenizer``.

Its codebooks, its loss and how it learns are found by calling a small one.
"""

import inspect
import re
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from audioref_conformance.rehearsal.parts import Quantizer
from audioref_conformance.rehearsal.values import Code, Made, code, named
from audioref_conformance.target_writing.evidence import Evidence, call_of_module, leaves, recipe_of
from audioref_conformance.target_writing.source import Adapter, Unfit, identifier

_DIM = ".*(dim(ension)?|channels?|width|features|hidden_size)|d|d_model"
_SIZE = ".*(size|codes|embed(dings)?|bins|entries|tokens)|n_e|k|K"
_STAGES = "n_q|(n|num)_(quantizers|codebooks|stages|layers)|stages|depth"
_DATA_INIT, _REVIVAL = "kmeans_init|data_init|init_from_data", ".*(dead|expire|reviv|restart).*|max_age"
_LAYOUTS = {(2, 1): "ND", (3, 1): "BDT", (3, 2): "BTD", (4, 1): "BDHW", (4, 3): "BHWD"}
_SIZES = {"size": 16, "stages": 3}
_STEPS_TO_REVIVE, _FAR = 150, 40.0


@dataclass
class _Output:
    """``indices`` is (stages, N) and the others (N, D). ``places`` picks the values, the indices and each loss."""

    x: Tensor
    values: Tensor
    indices: Tensor
    loss: Any
    places: list[Code]


class _Small:
    """The quantiser at the suite's sizes, after one training call."""

    def __init__(
        self, part: Quantizer, recipe: Made, layout: str, evidence: Evidence, dim: int = 8, centre: float = 0
    ) -> None:
        self.module: nn.Module = evidence.made(recipe, **_SIZES, dim=dim, data_init=False, revival=False)
        self.layout, self.dim = layout, dim
        self.others = _required_arguments(part, self.module)
        self._others = evidence.made(self.others)
        self.call(512, centre)

    def call(self, count: int, centre: float = 0) -> _Output:
        x = (torch.randn(count, self.dim) + centre).requires_grad_()
        axis, shape = self.layout.index("D"), {2: [count], 3: [2, count // 2], 4: [2, 2, count // 4]}[len(self.layout)]
        given = x.view(*shape, self.dim).movedim(-1, axis).contiguous()
        found = [each for each in leaves(self.module(given, **self._others)) if isinstance(each[1], Tensor)]
        floats = [each for each in found if each[1].is_floating_point()]
        values = [each for each in floats if each[1].shape == given.shape]
        indices = [each for each in found if not each[1].is_floating_point() and each[1].numel() % count == 0]
        if not values or len(indices) != 1:
            raise Unfit("it doesn't return values of its input's shape, and one tensor of indices")
        losses = [each for each in floats if each[1].requires_grad and each[1].numel() <= 2 * _SIZES["stages"]]
        chosen, stages = indices[0][1], indices[0][1].numel() // count
        chosen = chosen.movedim(chosen.shape.index(stages), 0) if stages == _SIZES["stages"] else chosen
        rows = values[0][1].movedim(axis, -1).reshape(count, -1)
        loss, places = sum(each[1].mean() for each in losses), [each[0] for each in (values[0], indices[0], *losses)]
        return _Output(x, rows, chosen.reshape(stages, count), loss, places)

    def codebooks(self) -> dict[str, Tensor]:
        """By name: the tables whose rows, one from each stage, add up to its values in evaluation."""
        self.module.eval()
        output = self.call(64)
        self.module.train()
        tables: dict[str, dict[str, Tensor]] = {}
        for name, table in [*self.module.named_parameters(), *self.module.named_buffers()]:
            if table.shape[-2:] == (_SIZES["size"], self.dim) and table.numel() == _SIZES["size"] * self.dim:
                tables.setdefault(re.sub(r"\d+", "", name), {})[name] = table
        for stack in (each for each in tables.values() if len(each) == len(output.indices)):
            codes = [
                table.view(-1, self.dim)[chosen] for table, chosen in zip(stack.values(), output.indices, strict=True)
            ]
            distances = torch.cdist(output.x, next(iter(stack.values())).view(-1, self.dim))
            is_nearest = (distances.argmin(1) == output.indices[0]).float().mean() > 0.9
            if is_nearest and torch.allclose(torch.stack(codes).sum(0), output.values, atol=1e-4):
                return stack
        raise Unfit("its values aren't the nearest rows of its tables: declare its projections or its metric")


def _required_arguments(part: Quantizer, module: nn.Module) -> dict[str, Any]:
    """Those of the run's call, beside the input, that have no default."""
    parameters = list(inspect.signature(module.forward).parameters.values())[1:]
    return {
        each.name: part.call[each.name] for each in parameters if each.default is each.empty and each.name in part.call
    }


def _width_and_layout(part: Quantizer) -> tuple[dict[str, Any], str]:
    widths = {name: value for name, value in named(recipe_of(part), _DIM).items() if value in part.shape[1:]}
    axes = [axis for axis, size in enumerate(part.shape) if axis and size in widths.values()]
    if len(axes) != 1 or (len(part.shape), axes[0]) not in _LAYOUTS:
        raise Unfit(f"its arguments don't show which axis of its input, {part.shape}, holds the vectors")
    return widths, _LAYOUTS[len(part.shape), axes[0]]


def _resized(part: Quantizer, adapter: Adapter, evidence: Evidence) -> tuple[Made, str]:
    """Its recipe with the adapter's sizes, and its layout."""
    recipe = recipe_of(part)
    adapter.body = [code("module = {}", recipe)]
    widths, layout = _width_and_layout(part)
    sizes = [name for name, value in named(recipe, _SIZE).items() if value == part.codes and name not in widths]
    stages = [name for name, value in named(recipe, _STAGES).items() if type(value) is int] if part.is_stack else []
    if not sizes or len(stages) != part.is_stack:
        raise Unfit(f"none of its arguments is the number of its {'stages' if sizes else 'codes'}")
    roles = {"dim": widths, "size": sizes, "stages": stages}
    recipe = recipe.but({name: code(role) for role, names in roles.items() for name in names})
    adapter.body = [code("module = {}", recipe)]
    adapter.traits = {"layout": layout} | ({} if evidence.ranks > 1 else {"distributed": False})
    if part.loop_moves_it:
        raise Unfit("the training loop changes its buffers between calls: give that as `after_step`")
    evidence.module(part)
    return recipe, layout


def _write(adapter: Adapter, recipe: Made, small: _Small, hooks: dict[str, Any]) -> None:
    values, indices, *losses = small.call(64).places
    loss = code(" + ".join(["{}.mean()"] * len(losses)) or "None", *losses)
    adapter.body = [
        code("module = {}", recipe),
        code(""),
        code("def forward(x):"),
        code("    result = {}", call_of_module(small.others, code("x"))),
        code("    return {}, {}, {}", values, indices, loss),
        code(""),
        code("return {}", {"module": code("module"), "forward": code("forward")} | hooks),
    ]


def _table(name: str, table: Tensor) -> Code:
    steps = (f"[{step}]" if step.isdecimal() else f".{identifier(step)}" for step in name.split("."))
    return code("module" + "".join(steps) + "[0]" * (table.ndim - 2))


def _switch(recipe: Made, pattern: str) -> tuple[str, Any, Any] | None:
    """The one argument of such a name that is on, with its value, and the value that turns it off."""
    found = [(name, value) for name, value in named(recipe, pattern).items() if value]
    if len(found) != 1:
        return None
    name, value = found[0]
    return name, value, False if value is True else None if name == "max_age" else 0


def fit_stage(part: Quantizer, adapter: Adapter, evidence: Evidence) -> None:
    recipe, layout = _resized(part, adapter, evidence)
    for trait, pattern in (("data_init", _DATA_INIT), ("revival", _REVIVAL)):
        if switch := _switch(recipe, pattern):
            name, on, off = switch
            chosen = code(trait) if on is True else code(f"{{}} if {trait} else {{}}", on, off)
            recipe, adapter.traits[trait] = recipe.but({name: chosen}), "optional"
    small = _Small(part, recipe, layout, evidence)
    ((name, table),) = small.codebooks().items()
    _write(adapter, recipe, small, {"codebook": code("lambda: {}", _table(name, table))})

    before = table.detach().clone()
    small.call(64)
    moves = not before.equal(next(iter(small.codebooks().values())))
    adapter.traits["update"] = "ema" if moves else "gradient" if table.requires_grad else "frozen"
    for decay in named(recipe, "(ema_)?decay").values() if moves else ():
        adapter.traits |= {"decay": decay} | ({"patience": round(15 / (1 - decay))} if 0.99 < decay < 1 else {})
    adapter.traits |= _loss_traits(small, _Small(part, recipe, layout, evidence, dim=4), adapter.traits["update"])
    if any(named(recipe, "rotation.*").values()):
        adapter.traits["gradient"] = "rotation"
    _probe_habits(adapter, _Small(part, recipe, layout, evidence, centre=_FAR), name)


def _loss_traits(small: _Small, narrower: _Small, update: str) -> dict[str, Any]:
    """The reduction is the one under which the weights are the same at another size."""
    count = 64
    weights, others = _loss_weights(small, count), _loss_weights(narrower, count // 2)
    divisors = {"mean": (count * small.dim, count // 2 * narrower.dim), "vector": (count, count // 2), "sum": (1, 1)}
    for reduction, (divisor, other_divisor) in divisors.items():
        if torch.allclose(weights * divisor, others * other_divisor, rtol=0.01):
            commitment, codebook = (float(f"{weight:.4g}") for weight in (weights * divisor).tolist())
            traits = {"commitment": commitment, "reduction": reduction}
            return traits | ({"codebook_weight": codebook} if update == "gradient" else {})
    raise Unfit("its loss is no weighted sum of squared distances, so the weight of the commitment needs declaring")


def _loss_weights(small: _Small, count: int) -> Tensor:
    """On the sum of squared distances, as the input and the codebook feel them."""
    (table,) = small.codebooks().values()
    output = small.call(count)
    if not isinstance(output.loss, Tensor):
        raise Unfit("it returns no loss, so the weight of the commitment needs declaring")
    slope = 2 * (output.x - output.values).detach()
    on_table = torch.zeros(_SIZES["size"], small.dim).index_add_(0, output.indices[0], -slope)
    inputs = [output.x, table] if table.requires_grad else [output.x]
    gradients = torch.autograd.grad(output.loss, inputs, allow_unused=True)
    weights = torch.zeros(2)
    for place, (gradient, expected) in enumerate(zip(gradients, (slope, on_table), strict=False)):
        if gradient is not None:
            weights[place] = (gradient.view_as(expected) * expected).sum() / expected.square().sum()
    return weights


def _probe_habits(adapter: Adapter, small: _Small, name: str) -> None:
    """A start from data or a revival that no argument turns off would be taken for a fault of its learning.

    ``small`` has had one batch, far from where codes usually start.
    """

    def most_are_near(centre: float) -> bool:
        table = small.module.state_dict()[name]
        return bool(((table - centre).abs().amax(-1) < _FAR / 4).float().mean() > 0.6)

    if most_are_near(_FAR):
        adapter.traits["data_init"] = "always"
    for _ in range(_STEPS_TO_REVIVE):
        small.call(32, -_FAR)
    if most_are_near(-_FAR):
        adapter.traits["revival"] = "always"


def fit_stack(part: Quantizer, adapter: Adapter, evidence: Evidence) -> None:
    recipe, layout = _resized(part, adapter, evidence)
    if switch := _switch(recipe, _REVIVAL):  # The stage's own kind checks revival.
        recipe = recipe.but({switch[0]: switch[2]})
    small = _Small(part, recipe, layout, evidence)
    table = _table(*next(iter(small.codebooks().items()))).text.replace("[0]", "[stage]", 1)
    if "[stage]" not in table:
        raise Unfit("its codebooks aren't in a list of stages")
    _write(adapter, recipe, small, {"codebooks": code(f"lambda: [{table} for stage in range(stages)]")})
    outputs = [small.call(64) for _ in range(32)]
    if any(len(each.indices) < _SIZES["stages"] or (each.indices < 0).any() for each in outputs):
        adapter.traits["dropout"] = "always"
    if not isinstance(outputs[0].loss, Tensor):
        adapter.traits["loss_free"] = True


def fit_tokenizer(part: Quantizer, adapter: Adapter, evidence: Evidence) -> None:
    """At its own sizes, for a design that the other kinds can't describe."""
    widths, layout = _width_and_layout(part)
    module = evidence.module(part).eval()
    x = torch.randn(part.shape)
    others = _required_arguments(part, module)
    if layout not in ("BDT", "BTD") or others:
        raise Unfit("it takes more than a batch of sequences")
    module.train()(x)
    with torch.no_grad():
        decoded = module.eval().decode(module.encode(x))
        place, values = next(each for each in leaves(module(x)) if getattr(each[1], "shape", None) == x.shape)
    if not torch.allclose(decoded, values, atol=1e-4):
        raise Unfit("its encode and decode don't give the values that a call gives")
    adapter.traits = {"layout": layout, "width": next(iter(widths.values()))}
    hooks = {"module": code("module"), "encode": code("module.encode"), "decode": code("module.decode")}
    adapter.body = [
        code("module = {}", part.recipe),
        code("module(torch.randn{})  # Its codes may start from data.", part.shape),
        code(""),
        code("def forward(x):"),
        code("    result = module(x)"),
        code("    return {}", place),
        code(""),
        code("return {}", hooks | {"forward": code("forward")}),
    ]
