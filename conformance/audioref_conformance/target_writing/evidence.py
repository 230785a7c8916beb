"""What a fit has to go on: the run's facts, and the part itself, made again from its arguments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from audioref_conformance.engine.kind import Subject
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.trial import Trial
from audioref_conformance.rehearsal.events import Heard
from audioref_conformance.rehearsal.parts import ModulePart, Origin, Part
from audioref_conformance.rehearsal.values import Code, Made, Missing, Name, code, values_in
from audioref_conformance.target_writing.source import Adapter, Unfit, identifier, target


class _Unwatched:
    def announce(self, example: str) -> None:
        pass


@dataclass
class Evidence:
    """``heard`` has the recordings that each training loader read, by its number."""

    origin: Origin
    ranks: int
    heard: dict[int, list[Heard]]

    def subject(self, adapter: Adapter) -> Subject:
        """From the very text that would be written."""
        if missing := [each.what for each in values_in(adapter.body) if isinstance(each, Missing)]:
            raise Unfit(f"its arguments hold {missing[0]}")
        namespace: dict[str, Any] = {"__name__": "audioref_written_target"}
        exec(compile(target(self.origin, [adapter]), "<the written target>", "exec"), namespace)
        return namespace[adapter.name]

    def trial(self, adapter: Adapter) -> Trial:
        return Trial(self.subject(adapter), Options("quick"), _Unwatched())  # type: ignore[arg-type]

    def made(self, value: Any, **variables: Any) -> Any:
        adapter = Adapter(
            "padded_module", "made", "", (), [code("return lambda {}: {}", code(", ".join(variables)), value)]
        )
        return self.subject(adapter)()(**variables)

    def module(self, part: ModulePart) -> Any:
        module = self.made(recipe_of(part))
        if (size := sum(parameter.numel() for parameter in module.parameters())) != part.size:
            raise Unfit(f"the script changes it after making it: it has {size:,} parameters, and had {part.size:,}")
        return module


def recipe_of(part: Part) -> Made:
    if isinstance(part.recipe, Missing):
        raise Unfit(f"it can't be made again without {part.recipe.what}")
    return part.recipe


def leaves(value: Any, place: Code = code("result")) -> Iterator[tuple[Code, Any]]:  # noqa: B008
    """What an output holds, each with the expression that picks it from ``result``."""
    if isinstance(value, Mapping):
        inner = [(code("{}[{}]", place, key), each) for key, each in value.items()]
    elif isinstance(value, list | tuple):
        inner = [(code("{}[{}]", place, number), each) for number, each in enumerate(value)]
    elif is_dataclass(value):
        inner = [(code(f"{{}}.{identifier(each.name)}", place), getattr(value, each.name)) for each in fields(value)]
    else:
        yield place, value
        return
    for where, each in inner:
        yield from leaves(each, where)


def call_of_module(arguments: dict[str, Any], *args: Any) -> Made:
    """A call of the adapter's variable ``module``."""
    return Made(Name("builtins", "module"), args, arguments)
