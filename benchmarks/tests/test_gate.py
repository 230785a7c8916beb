import json
import random

import pytest

import gate


@pytest.fixture
def run_gate(tmp_path):
    def run(own, peer, limit, *flags, case="small"):
        def row(contender, role, seconds):
            stats = dict.fromkeys(("median", "q1", "q3", "min", "max", "mean"), seconds)
            extra = {"schema": 1, "case": case, "contender": contender, "role": role, "device": "cpu"}
            return {"group": "search", "name": contender, "fullname": contender, "stats": stats, "extra_info": extra}

        rows = [row("audioref", "reference", own), row("faiss", "peer", peer), row("product", "limit", limit)]
        (tmp_path / "run.json").write_text(json.dumps({"machine_info": {}, "version": "5.0.0", "benchmarks": rows}))
        return gate.main(
            [str(tmp_path / "run.json"), "--baseline", str(tmp_path / "baseline.json"), "--repeats=0", *flags]
        )

    assert run(2, 4, 1, "--update") == 0
    return run


def test_a_slower_machine_or_a_faster_peer_is_no_regression(run_gate):
    assert (run_gate(20, 40, 10), run_gate(2, 1, 1), run_gate(2.4, 4, 1)) == (0, 0, 0)


def test_a_slower_reference_is_named(run_gate, capsys):
    assert (run_gate(3, 4, 1), run_gate(3, 4, 1, "--tolerance", "1")) == (1, 0)
    assert "SLOWER 1.50×  search | small | cpu" in capsys.readouterr().out


def test_nothing_to_compare_or_a_bad_baseline_is_refused(run_gate, tmp_path, capsys):
    assert run_gate(2, 4, 1, case="other") == 2
    for text, message in (("{", "can't read the baseline"), ('{"schema": 2}', "has schema 2")):
        (tmp_path / "baseline.json").write_text(text)
        assert run_gate(2, 4, 1) == 2
        assert message in capsys.readouterr().err


def test_suspects_that_cannot_be_timed_again_are_no_verdict(run_gate, capsys, monkeypatch):
    monkeypatch.setattr(gate.sys, "executable", "false")
    assert run_gate(3, 4, 1, "--repeats=1") == 2
    assert "couldn't be timed again" in capsys.readouterr().err


def test_a_repeated_baseline_forgets_the_slow_moment_of_its_rivals(run_gate, monkeypatch):
    steady = {"audioref": 2, "faiss": 4, "product": 1}
    monkeypatch.setattr(gate, "rerun", lambda run, cases: dict.fromkeys(cases, steady))
    for flag, verdict in (("--repeats=0", 1), ("--repeats=1", 0)):
        assert run_gate(2, 6, 1.5, "--update", flag) == 0
        assert run_gate(2, 4, 1) == verdict


def test_one_lucky_run_of_the_reference_stays_out_of_the_baseline(run_gate, monkeypatch):
    steady = {"audioref": 2, "faiss": 4, "product": 1}
    monkeypatch.setattr(gate, "rerun", lambda run, cases: dict.fromkeys(cases, steady))
    assert run_gate(1.4, 4, 1, "--update", "--repeats=2") == 0
    assert (run_gate(2, 4, 1), run_gate(3, 4, 1)) == (0, 1)


class NoisyMachine:
    """Sixty cases with one to three rivals. Each run has its own speed; one row in twelve is up to twice as slow."""

    def __init__(self, seed):
        self.rng, self.slowdowns, self.rows_timed = random.Random(seed), {}, 0
        rivals = {"peer": 3.0, "limit": 0.5, "recipe": 9.0}
        self.truth = {f"case {n}": {"audioref": 1.0, **dict(list(rivals.items())[: 1 + n % 3])} for n in range(60)}

    def time(self, cases=None):
        speed, table = self.rng.uniform(1, 1.15), {}
        for case in cases or self.truth:
            table[case] = {name: seconds * speed * self.noise() for name, seconds in self.truth[case].items()}
            table[case]["audioref"] *= self.slowdowns.get(case, 1)
            self.rows_timed += len(table[case])
        return table

    def noise(self):
        return self.rng.uniform(1, 2) if self.rng.random() < 1 / 12 else self.rng.uniform(1, 1.05)

    def gate(self, repeats=gate.REPEATS):
        return gate.regressions([self.time()], gate.ratios(self.truth), gate.TOLERANCE, repeats, self.time)


def test_repeats_clear_unchanged_code_that_one_run_would_accuse():
    machine = NoisyMachine(0)
    assert not any(machine.gate() for _ in range(100))
    assert machine.rows_timed < 1.25 * 100 * 180
    assert sum(bool(machine.gate(repeats=0)) for _ in range(100)) > 90


def test_a_slowdown_of_one_and_a_half_is_caught_and_nothing_else():
    machine = NoisyMachine(1)
    machine.slowdowns = dict.fromkeys(["case 0", "case 1", "case 2"], 1.5)
    found = [machine.gate() for _ in range(100)]
    assert all(slower and slower.keys() <= machine.slowdowns.keys() for slower in found)
    # A case with one rival escapes when that rival is slow too.
    caught = [sum(case in slower for slower in found) for case in machine.slowdowns]
    assert caught[0] >= 88
    assert min(caught[1:]) >= 95
