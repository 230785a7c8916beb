"""Looks for verdicts that depend on the seed: python tools/seeds.py [TARGET ...]

By default it takes the reference, every peer and every fault. A fault must be caught under each seed. Exit 1 if
anything flickers, escapes or can't be loaded.
"""

import argparse
import contextlib
import sys
from collections import defaultdict
from dataclasses import replace

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.options import PROFILES, Options
from audioref_conformance.engine.plan import select
from audioref_conformance.engine.run import check_subjects
from audioref_conformance.engine.session import Session
from audioref_conformance.engine.targets import Target, load_subjects
from audioref_conformance.kinds import KIND_NAMES
from audioref_conformance.peers import find_target, peer_names

# These only gather other peers.
BUNDLES = {"lhotse", "librosa"}


def unsteady(
    session: Session, target: Target, options: Options, seeds: int, jobs: int | None, only: list[str]
) -> tuple[int, list[str]]:
    """How many verdicts the target has, and a line for each that isn't the same, or the right one, every time."""
    plans = session.load(target, options)
    if faults := target.name.startswith("faults:"):
        plans = [select([plan], fault.catches)[0] for plan, fault in zip(plans, load_subjects(target), strict=True)]
    plans = select(plans, only)
    seen: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    messages: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for seed in range(seeds):
        reports = check_subjects(session, plans, replace(options, seed=seed), jobs=jobs)
        for plan, report in zip(plans, reports, strict=True):
            for result in report:
                if faults and options.profile == "quick" and result.status in ("pass", "skipped"):
                    # The quick profile leaves out slow parts, such as spawned workers.
                    fuller = replace(options, seed=seed, profile="default")
                    result = check_subjects(session, select([plan], [result.id]), fuller)[0].results[0]
                if result.message != "no --audio folder was given":
                    name = f"{plan.name} {result.id}"
                    seen[name][result.status].append(seed)
                    # A verdict that depends on timing may not come again under its seed.
                    messages[name].setdefault(result.status, result.message)
    wrong = {"error", "pass", "not_applicable"} if faults else {"error"}
    lines = [
        f"{name}: {dict(found)} {messages[name]}"
        for name, found in seen.items()
        if len(found) > 1 or wrong & found.keys()
    ]
    return len(seen), lines


def main() -> int:
    everything = [f"{scheme}:{kind}" for scheme in ("reference", "faults") for kind in KIND_NAMES]
    everything += [f"peers:{name}" for name in peer_names() if name not in BUNDLES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=everything)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--profile", choices=PROFILES, default="quick")
    parser.add_argument("--only", action="append", default=[], metavar="GLOB")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--timeout", type=float)
    arguments = parser.parse_args()
    options, steady = Options(arguments.profile, timeout=arguments.timeout, shrink=False, hints=False), True
    with contextlib.closing(Session()) as session:
        for name in arguments.targets:
            try:
                count, lines = unsteady(
                    session, find_target(name), options, arguments.seeds, arguments.jobs, arguments.only
                )
            except UsageError as error:
                print(f"{name}: not swept: {error}", flush=True)
                steady = False
                continue
            print(f"{name}: {count} verdicts, {len(lines)} unsteady", *lines, sep="\n  ", flush=True)
            steady &= not lines
    return int(not steady)


if __name__ == "__main__":
    sys.exit(main())
