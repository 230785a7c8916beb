import json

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
        return gate.main([str(tmp_path / "run.json"), "--baseline", str(tmp_path / "baseline.json"), *flags])

    assert run(2, 4, 1, "--update") == 0
    return run


def test_a_slower_machine_or_a_faster_peer_is_no_regression(run_gate):
    assert (run_gate(20, 40, 10), run_gate(2, 1, 1), run_gate(3.9, 4, 1)) == (0, 0, 0)


def test_a_slower_reference_is_named(run_gate, capsys):
    assert (run_gate(4.2, 4, 1), run_gate(3.2, 4, 1, "--tolerance", "0.5")) == (1, 1)
    assert "SLOWER 2.10×  search | small | cpu" in capsys.readouterr().out


def test_nothing_to_compare_or_a_bad_baseline_is_refused(run_gate, tmp_path, capsys):
    assert run_gate(2, 4, 1, case="other") == 2
    for text, message in (("{", "can't read the baseline"), ('{"schema": 2}', "has schema 2")):
        (tmp_path / "baseline.json").write_text(text)
        assert run_gate(2, 4, 1) == 2
        assert message in capsys.readouterr().err
