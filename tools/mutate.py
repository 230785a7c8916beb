"""Runs the tests against a seeded sample of cosmic-ray's mutants of the reference: python tools/mutate.py FOLDER

FOLDER gets a copy of one commit, where all mutants are applied, and a JSON line for each verdict. A second call goes on
from where the first stopped. Linux only. docs/mutation.md gives the method.
"""

import argparse
import ast
import contextlib
import gc
import importlib
import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections import Counter
from pathlib import Path

import parso
import pytest
from cosmic_ray.ast import ast_nodes
from cosmic_ray.mutating import mutate_code
from cosmic_ray.operators.provider import OperatorProvider

REPOSITORY = Path(__file__).resolve().parents[1]
PACKAGE, TESTS = Path("reference/audioref"), Path("reference/tests")
STAGES = ("covering", "slow", "kinds")
QUICK_SECONDS = 1
PRELOAD = ("torch", "torch._dynamo", "scipy.signal", "soundfile", "hypothesis.strategies", "numba")
# The kinds that exercise a module, by the first prefix of its path that fits.
KINDS = {
    "collation": ["pad_collater", "crop_collater", "stack_collater"],
    "datasets/store": ["record_store"],
    "datasets": ["clip_reader", "loader"],
    "features": ["log_mel"],
    "layers": ["shape_layer"],
    "loading": ["loader"],
    "metrics": ["window", "accumulator"],
    "parallel": ["data_parallel"],
    "quantization/search": ["codebook_search"],
    "quantization": ["quantizer", "residual_quantizer"],
    "sampling": ["sampler", "batch_sampler"],
    "": [""],
}
OPERATORS = {
    name: OperatorProvider()[name]() for name in OperatorProvider() if not OperatorProvider()[name].arguments()
}


def mutants_of(path):
    """Every mutant of a module, but for those inside type annotations."""
    source = path.read_text()
    hints = [getattr(node, field, None) for node in ast.walk(ast.parse(source)) for field in ("annotation", "returns")]
    spans = [((hint.lineno, hint.col_offset), (hint.end_lineno, hint.end_col_offset)) for hint in hints if hint]
    nodes = list(ast_nodes(parso.parse(source)))
    for name, operator in OPERATORS.items():
        starts = (start for node in nodes for start, _ in operator.mutation_positions(node))
        for occurrence, start in enumerate(starts):
            if not any(first <= start < last for first, last in spans):
                yield {"path": str(path), "line": start[0], "operator": name, "occurrence": occurrence}


def uses_numba(path):
    return bool(re.search(r"^(from|import) (numba|\S+\.search\.tiles)", Path(path).read_text(), re.MULTILINE))


def compiles(mutant):
    """Not all do: cosmic-ray takes the stars of unpacking for operators."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(mutated_source(mutant), mutant["path"], "exec")
    except SyntaxError:
        return False
    return True


def mutated_source(mutant):
    return mutate_code(Path(mutant["path"]).read_text(), OPERATORS[mutant["operator"]], mutant["occurrence"])


@contextlib.contextmanager
def applied(mutant):
    """Puts the mutant in the copy for a while, and gives the first line that it changes."""
    path = Path(mutant["path"])
    source, status = path.read_text(), path.stat()
    mutated = mutated_source(mutant)
    # Bytecode passes for fresh by size and whole seconds, and numba's cache, which lies beside it, ignores callees.
    cache, kept = path.parent / "__pycache__", Path("kept_cache")
    cache.mkdir(exist_ok=True)
    shutil.copytree(cache, kept)
    for stale in cache.glob("*" if uses_numba(path) else f"{path.stem}.*"):
        stale.unlink()
    try:
        path.write_text(mutated)
        yield next((b.strip() for a, b in zip(source.splitlines(), mutated.splitlines(), strict=False) if a != b), "")
    finally:
        path.write_text(source)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        shutil.rmtree(cache)
        kept.rename(cache)


class Survey:
    """A pytest plugin that runs the tests not yet known, and saves each one's time and the lines that it runs."""

    def __init__(self, known):
        self.known, self.lines, self.root = known, set(), str(PACKAGE.resolve())

    def trace(self, frame, event, _):
        name = frame.f_code.co_filename
        if not name.startswith(self.root) or frame.f_code.co_name == "<module>":
            return None
        if event == "line":
            self.lines.add(f"{PACKAGE}{name.removeprefix(self.root)}:{frame.f_lineno}")
        return self.trace

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if item.nodeid not in self.known]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self.lines, start = set(), time.perf_counter()
        threading.settrace(self.trace)
        sys.settrace(self.trace)
        yield
        sys.settrace(None)
        append("tests.jsonl", {"id": item.nodeid, "seconds": time.perf_counter() - start, "lines": sorted(self.lines)})
        return True


class Selection:
    """A pytest plugin that runs the given tests, quickest first, and ends the process if one never finishes."""

    def __init__(self, tests):
        self.seconds = {test["id"]: test["seconds"] for test in tests}

    def pytest_collection_modifyitems(self, items):
        items[:] = sorted((item for item in items if item.nodeid in self.seconds), key=lambda i: self.seconds[i.nodeid])

    def pytest_runtest_logstart(self, nodeid):
        Path("last_test").write_text(nodeid)
        # CPU time catches loops whatever the load; the wall clock is only for deadlocks and loops in subprocesses.
        signal.setitimer(signal.ITIMER_PROF, 20 + 5 * self.seconds[nodeid])
        signal.setitimer(signal.ITIMER_REAL, 120 + 10 * self.seconds[nodeid])


def append(name, row):
    with open(name, "a") as file:
        print(json.dumps(row), file=file)


def read(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()] if Path(name).exists() else []


def forked(function, *arguments):
    """The exit code of a call in a child process, which prints to last.log."""
    if not (child := os.fork()):
        code = 70
        try:
            os.setsid()
            log = os.open("last.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            os.dup2(log, 1)
            os.dup2(log, 2)
            resource.setrlimit(resource.RLIMIT_DATA, (6 << 30, 6 << 30))  # a mutant may ask for all the memory
            signal.setitimer(signal.ITIMER_PROF, 600)
            code = int(function(*arguments))
            sys.stdout.flush()
        finally:
            os._exit(code)
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)


def run_pytest(files, plugin, *options):
    usual = ["-q", "-p", "no:cacheprovider", f"--basetemp={Path('temporary').resolve()}"]
    return pytest.main([*usual, *options, *map(str, files)], [plugin])


def check_kinds(kinds):
    targets = [f"reference:{kind}" for kind in kinds if kind]
    command = [sys.executable, "-c", "import sys; from audioref_conformance.cli import main; sys.exit(main())", "check"]
    return subprocess.call([*command, *targets, "--profile=quick", "--strict", "--jobs=1"])


def kinds_of(mutant):
    return next(kinds for prefix, kinds in KINDS.items() if mutant["path"].startswith(f"{PACKAGE}/{prefix}"))


def file_of(test):
    return test["id"].partition("::")[0]


def tests_for(mutant, stage, tests):
    in_module = [test for test in tests if any(line.startswith(mutant["path"]) for line in test["lines"])]
    # A constant, a default or a decorator runs on import, so any test of its module may notice.
    covering = [test for test in tests if f"{mutant['path']}:{mutant['line']}" in test["lines"]] or in_module
    if uses_numba(mutant["path"]):  # Compiled code runs unseen, and its source only for the first caller.
        compiled = tuple(str(path) for path in PACKAGE.rglob("*.py") if uses_numba(path))
        covering = [test for test in tests if any(line.startswith(compiled) for line in test["lines"])]
    if stage == "covering":
        return [test for test in covering if test["seconds"] <= QUICK_SECONDS]
    # The survey can't see into subprocesses, so a test that runs no line counts with the rest of its file.
    folder = str(Path(mutant["path"]).parent)
    nearby = in_module or [test for test in tests if any(line.startswith(folder) for line in test["lines"])]
    files = set(map(file_of, nearby))
    unseen = [test for test in tests if not test["lines"] and file_of(test) in files]
    return unseen + [test for test in covering if test["seconds"] > QUICK_SECONDS]


def judge(mutant, stage, tests):
    """The verdict of one stage on an applied mutant, and what gave it."""
    Path("last_test").write_text("import")
    if stage == "kinds":
        code = forked(check_kinds, kinds_of(mutant))
        Path("last_test").write_text("audioref check")
    else:
        tests = tests if stage == "added" else tests_for(mutant, stage, tests)
        files = sorted(set(map(file_of, tests)))
        code = forked(run_pytest, files, Selection(tests), "-x", "--tb=line") if tests else 0
    if code == 0:
        return {"verdict": "survived"}
    verdict = "timeout" if -code in (signal.SIGPROF, signal.SIGALRM) else "killed"
    log = Path("last.log").read_text(errors="replace")[-600:]
    return {"verdict": verdict, "by": Path("last_test").read_text(), "exit": code, "log": log}


def enter_copy(folder, revision):
    """Makes the copy if need be, and makes it what this process and all its descendants import."""
    if not folder.exists():
        folder.mkdir(parents=True)
        commit = subprocess.check_output(["git", "rev-parse", revision], cwd=REPOSITORY, text=True).strip()
        subprocess.run(["git", "archive", "-o", folder / "tree.tar", commit], cwd=REPOSITORY, check=True)
        (folder / "commit").write_text(commit)
        subprocess.run(["tar", "xf", "tree.tar"], cwd=folder, check=True)
    os.chdir(folder)
    if Path("kept_cache").exists():  # an interrupted run left a mutant behind
        shutil.rmtree("reference")
        subprocess.run(["tar", "xf", "tree.tar", "reference"], check=True)
        shutil.rmtree("kept_cache")
    roots = [str(folder / "reference"), str(folder / "conformance")]
    sys.path[:0] = roots
    os.environ.update(PYTHONPATH=os.pathsep.join(roots), OMP_NUM_THREADS="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    sys.pycache_prefix, sys.dont_write_bytecode = None, False
    for name in ("NUMBA_CACHE_DIR", "PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    found = subprocess.check_output([sys.executable, "-c", "import audioref; print(audioref.__file__)"], text=True)
    if not found.startswith(roots[0]) or "audioref" in sys.modules:
        sys.exit(f"the copy isn't what gets imported: {found}")
    for name in PRELOAD:
        importlib.import_module(name)
    gc.freeze()


def require_pass(function, *arguments):
    if forked(function, *arguments):
        sys.exit(f"the unmutated copy fails: see {Path('last.log').resolve()}")


def summarise(sample):
    rows = read("verdicts.jsonl")
    first = {row["number"]: f"{row['verdict']} at stage {row['stage']}" for row in rows if row["stage"] != "added"}
    later = {row["number"]: f", then {row['verdict']} with new tests" for row in rows if row["stage"] == "added"}
    outcomes = Counter(
        first.get(mutant["number"], "not run") + later.get(mutant["number"], "") if compiles(mutant) else "invalid"
        for mutant in sample
    )
    print(f"{len(sample)} of {sample[0]['population']} mutants of commit {Path('commit').read_text()[:7]}")
    for outcome, count in outcomes.most_common():
        print(f"{count:4} {outcome}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--revision", default="HEAD", help="the commit to copy into a new FOLDER")
    parser.add_argument("--seed", type=int, default=0, help="of a new FOLDER's sample")
    parser.add_argument("--size", type=int, default=200, help="of a new FOLDER's sample")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--only", nargs="+", type=int, help="the numbers of the mutants to run")
    parser.add_argument("--add", nargs="+", type=Path, help="try the survivors on the new tests in these files")
    arguments = parser.parse_args()
    added = {TESTS / path.name: path.read_text() for path in arguments.add or ()}
    enter_copy(arguments.folder.resolve(), arguments.revision)

    if not Path("sample.jsonl").exists():
        Path("tests.jsonl").unlink(missing_ok=True)
        require_pass(run_pytest, [TESTS], Survey(()))
        population = [mutant for path in sorted(PACKAGE.rglob("*.py")) for mutant in mutants_of(path)]
        for number, mutant in enumerate(random.Random(arguments.seed).sample(population, arguments.size)):
            append("sample.jsonl", {"number": number, **mutant, "population": len(population)})
    tests, sample = read("tests.jsonl"), read("sample.jsonl")
    if added:
        for path, text in added.items():
            path.write_text(text)
        require_pass(run_pytest, added, Survey({test["id"] for test in tests}))
        surveyed, tests = tests, read("tests.jsonl")[len(tests) :]
        Path("tests.jsonl").write_text("".join(json.dumps(test) + "\n" for test in surveyed))

    sound_kinds = set()
    for stage in ["added"] if added else arguments.stages:
        rows = [row for row in read("verdicts.jsonl") if row["stage"] != "added"]
        done = {row["number"] for row in rows if row["verdict"] != "survived" or row["stage"] == stage}
        for mutant in sample:
            if mutant["number"] in done or (arguments.only and mutant["number"] not in arguments.only):
                continue
            if stage == "kinds" and (unchecked := set(kinds_of(mutant)) - sound_kinds):
                require_pass(check_kinds, sorted(unchecked))
                sound_kinds |= unchecked
            start = time.perf_counter()
            with applied(mutant) as code:
                row = {**mutant, "code": code, "stage": stage, **judge(mutant, stage, tests)}
            append("verdicts.jsonl", {**row, "seconds": round(time.perf_counter() - start, 1)})
            print("{number} {stage} {verdict} {path}:{line} {operator}: {code}".format(**row), flush=True)

    summarise(sample)


if __name__ == "__main__":
    main()
