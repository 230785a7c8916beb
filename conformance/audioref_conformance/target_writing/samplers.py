"""Fits a sampler to the kind ``sampler`` or ``batch_sampler``, by the names of its arguments."""

import itertools
import re
from typing import Any

from audioref_conformance.rehearsal.parts import THE_DATASET, Sampler
from audioref_conformance.rehearsal.values import Made, Missing, code, named
from audioref_conformance.target_writing.evidence import Evidence, recipe_of
from audioref_conformance.target_writing.source import Adapter, Unfit

_ROLES = {"world_size": "world_size|num_replicas", "rank": "rank", "seed": "(random_)?seed", "shuffle": "shuffle"}
_SIZE = "n|size|length|total|(num|n)_(items|samples|examples)|dataset_(size|len.*)"
_LENGTHS = ".*(len(gth)?s|sizes|durations|frames)"
_BUDGET = "(max_)?(batch_)?(tokens|frames|bins|samples)(_per_batch|_threshold)?|budget|max_batch_len.*"
_ON_PURPOSE = {"repeats": "weight|repeat|balanc", "uniform": "bucket|length|block|group|sort|chunk|shard"}
# No number of ranks that is tried divides it.
_ITEMS, _RANKS = 1009, (3, 4, 5, 7)


def fit_sampler(part: Sampler, adapter: Adapter, evidence: Evidence) -> None:
    recipe = recipe_of(part)
    sizes = {name: code("size") for name, value in named(recipe, _SIZE).items() if value == part.items}
    _fit_shared(part, adapter, evidence, sizes or _datasets(recipe, code("range(size)")), "the number of items")
    if re.search(_ON_PURPOSE["uniform"], part.name, re.IGNORECASE):
        adapter.traits["uniform"] = False
    if type(multiple := recipe.arguments.get("batch_size")) is int:
        adapter.traits["batch_size"] = multiple
    subject = evidence.subject(adapter)
    _probe_order(adapter, lambda *rest: list(itertools.islice(subject(_ITEMS, *rest), 8 * _ITEMS)))


def fit_batch_sampler(part: Sampler, adapter: Adapter, evidence: Evidence) -> None:
    recipe = recipe_of(part)
    lengths = {name: code("lengths") for name, value in named(recipe, _LENGTHS).items() if _is_column(value, part)}
    limits = [name for name, value in named(recipe, _BUDGET).items() if type(value) is int]
    counts = [name for name, value in named(recipe, "batch_size").items() if type(value) is int]
    budgets = {name: code("budget") for name in limits or counts}
    _fit_shared(part, adapter, evidence, lengths and lengths | budgets, "a list of the items' lengths")
    known = {*lengths, *budgets, *named(recipe, "|".join(_ROLES.values()))}
    amounts = [name for name, value in recipe.kwargs.items() if type(value) in (int, float, list) and value]
    if others := [name for name in amounts if name not in known]:
        raise Unfit(f"the traits that follow from its {', '.join(others)} need declaring")
    if len(budgets) != 1:
        raise Unfit("no one argument limits its batches")
    subject, made = evidence.subject(adapter), [10 + 37 * number % 90 for number in range(_ITEMS)]
    budget = 600 if limits else 7
    batches = [[made[index] for index in batch] for batch in subject(made, budget, 1, 0, 0, True)]
    fits_padded = all(len(batch) * max(batch) <= budget for batch in batches)
    adapter.traits["budget"] = "items" if not limits else "padded" if fits_padded else "summed"
    _probe_order(adapter, lambda *rest: [index for batch in subject(made, budget, *rest) for index in batch])


def _datasets(recipe: Made, stand_in: Any) -> dict[str, Any]:
    return {name: stand_in for name, value in recipe.kwargs.items() if value == THE_DATASET}


def _is_column(value: Any, part: Sampler) -> bool:
    """Whether it has an entry for each item."""
    value = value.args[0] if isinstance(value, Made) and value.args else value
    length = value.length if isinstance(value, Missing) else len(value) if isinstance(value, list | tuple) else None
    return length is not None and length == part.items


def _fit_shared(part: Sampler, adapter: Adapter, evidence: Evidence, items: dict[str, Any], wanted: str) -> None:
    recipe = recipe_of(part)
    roles = {role: list(named(recipe, pattern)) for role, pattern in _ROLES.items()}
    changes = {name: code(role) for role, names in roles.items() for name in names}
    adapter.body = [code("return {}", recipe.but(items | changes))]
    if not items:
        raise Unfit(f"none of its arguments is {wanted}")
    if columns := [name for name, value in recipe.kwargs.items() if _is_column(value, part) and name not in items]:
        raise Unfit(f"its {columns[0]} has an entry for each item of the run's own dataset")
    if not (roles["rank"] and roles["world_size"]):
        adapter.traits["sharded"] = False
    if not roles["seed"]:
        adapter.traits["seeded"] = False
    if not roles["shuffle"]:
        adapter.traits["shuffles"] = "always"
    if re.search(_ON_PURPOSE["repeats"], part.name, re.IGNORECASE):
        adapter.traits["repeats"] = True


def _probe_order(adapter: Adapter, indices: Any) -> None:
    """``indices(world_size, rank, seed, shuffle)`` gives one rank's epoch."""
    alone = indices(1, 0, 0, True)
    if not adapter.traits.get("sharded", True) and alone != indices(1, 0, 0, True):
        raise Unfit("it serves one process and draws from a global generator, which this kind holds against it")
    if "shuffles" in adapter.traits and alone == indices(1, 0, 1, True) and alone == sorted(alone):
        adapter.traits["shuffles"] = "never"
    elif "shuffles" in adapter.traits and adapter.kind == "batch_sampler" and alone == indices(1, 0, 1, True):
        raise Unfit("its arguments don't show whether it is meant to shuffle")
    # Several, since batches may come out even by chance.
    worlds = _RANKS if adapter.traits.get("sharded", True) else (1,)
    totals = [sum(len(indices(world, rank, 0, True)) for rank in range(world)) for world in worlds]
    if min(totals) >= 8 * _ITEMS:
        adapter.traits["tail"] = "endless"
    elif min(totals) < _ITEMS < max(totals) or (min(totals) > 1.25 * _ITEMS and "repeats" not in adapter.traits):
        raise Unfit(f"an epoch of {_ITEMS:,} items has {min(totals):,} to {max(totals):,} indices, which fits no tail")
    else:
        adapter.traits["tail"] = "pad" if max(totals) > _ITEMS else "drop" if min(totals) < _ITEMS else "exact"
