"""How much of each codebook training has used, in sentences."""

import re
from collections.abc import Iterator

from audioref_conformance.kinds.run.naming import count
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Process


def usage(rank: Process) -> Iterator[str]:
    """The stages of a stack, whose names differ only in a number, share a sentence."""
    stacks: dict[tuple[str, int, int], dict[str, e.CodeUsage]] = {}
    for latest in rank.of(e.CodesUsed)[-1:]:
        for name, codes in latest.by_codebook.items():
            stacks.setdefault((re.sub(r"\d+", "", name), codes.size, codes.vectors), {})[name] = codes
    for (_, size, vectors), stack in stacks.items():
        first, last, used = next(iter(stack)), next(reversed(stack)), [f"{each.used:,}" for each in stack.values()]
        if len(stack) == 1:
            what = f"The codebook {first} used {used[0]} of its"
        else:
            what = f"The codebooks {first} to {last} used {', '.join(used[:-1])} and {used[-1]} of their"
        yield f"{what} {count(size, 'code')}, for {count(vectors, 'training vector')} on rank {rank.rank}."
