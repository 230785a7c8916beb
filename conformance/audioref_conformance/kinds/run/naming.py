"""Words for the things that a run holds: parameters by their modules, optimisers and loaders."""

import math
from collections.abc import Collection, Iterable
from typing import TypeVar

from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Launch

T = TypeVar("T")

_MOST_NAMED = 4


class Names:
    def __init__(self, launch: Launch) -> None:
        self.modules: dict[str, e.ModuleFacts] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.optimizers: dict[str, e.OptimizerFacts] = {}
        for rank in reversed(launch.ranks):
            for census in rank.of(e.Census):
                self.modules = _without(self.modules, census.renamed) | census.modules
                self.shapes = _without(self.shapes, census.renamed) | census.shapes
            for optimizers in rank.of(e.Optimizers):
                self.optimizers |= optimizers.by_key

    def parameters(self, names: Collection[str]) -> str:
        """Such as "`critic` (42.5 M parameters, made at model.py:61)": the largest modules that hold only these."""
        others = {module for name in self.shapes.keys() - set(names) for module in enclosing(name)}
        groups: dict[str, int] = {}
        for name in names:
            group = next((module for module in enclosing(name) if module not in others), name)
            groups[group] = groups.get(group, 0) + math.prod(self.shapes.get(name, ()))
        largest = sorted(groups, key=lambda group: (-groups[group], group))
        return listed(f"`{group}` ({count(groups[group], 'parameter')}{self._made(group)})" for group in largest)

    def size(self, names: Iterable[str]) -> int:
        return sum(math.prod(self.shapes.get(name, ())) for name in names)

    def buffers(self, names: Collection[str]) -> str:
        """By the modules that hold them."""
        by_module: dict[str, list[str]] = {}
        for name in names:
            module, _, own = name.rpartition(".")
            by_module.setdefault(module, []).append(own)
        return listed(f"`{module}` ({', '.join(own)}{self._made(module)})" for module, own in by_module.items())

    def module(self, name: str) -> str:
        facts = self.modules.get(name)
        return f"`{name}` ({facts.type}{self._made(name)})" if facts else f"`{name}`"

    def optimizer(self, key: str) -> str:
        facts = self.optimizers[key]
        is_ambiguous = sum(other.line == facts.line for other in self.optimizers.values()) > 1
        holding = f" of `{facts.parameters[0].partition('.')[0]}`" if is_ambiguous and facts.parameters else ""
        return f"the {facts.type}{holding} made at {facts.line}"

    def type_of(self, module: str) -> str:
        return self.modules[module].type if module in self.modules else ""

    def is_norm(self, buffer: str) -> bool:
        facts = self.modules.get(buffer.rpartition(".")[0])
        return facts is not None and facts.is_norm

    def _made(self, name: str) -> str:
        facts = self.modules.get(name) or self.modules.get(name.rpartition(".")[0])
        return f", made at {facts.line}" if facts else ""


def _without(by_name: dict[str, T], roots: list[str]) -> dict[str, T]:
    return {name: value for name, value in by_name.items() if name.partition(".")[0] not in roots}


def enclosing(name: str) -> list[str]:
    """The modules that hold ``name``, outermost first."""
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts))]


def is_power_iteration(buffer: str) -> bool:
    """Spectral norm's vectors move at every call, and follow from the weights alone."""
    return buffer.endswith(("_u", "_v"))


def loader(facts: e.LoaderFacts) -> str:
    return f"the loader of {facts.dataset} made at {facts.line}"


def count(number: int, unit: str) -> str:
    for size, letter in ((10**9, "G"), (10**6, "M")):
        if number >= size:
            return f"{number / size:.1f} {letter} {unit}s"
    return f"{number:,} {unit}{('es' if unit.endswith(('s', 'ch')) and unit != 'epoch' else 's') * (number != 1)}"


def listed(things: Iterable[str]) -> str:
    words = list(things)
    if len(words) > _MOST_NAMED:
        words[_MOST_NAMED - 1 :] = [f"{len(words) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
