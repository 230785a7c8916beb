"""Type checkers catch what is misspelt, and accept what is right."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
USAGE = """\
import audioref
import audioref_conformance as ac

ac.samplr  # error
ac.quantizer(layuot="BDT", update="ema", commitment=0.25)  # error
ac.quantizer(layout="BDT", update="emma", commitment=0.25)  # error
ac.quantizer(layout="BDT", update="ema")  # error
ac.window(tail="pad")  # error
audioref.LogMell  # error
audioref.ResidualVQ(4, 8, 2, decya=0.9)  # error
audioref.ResidualVQ(4, 8, 2, decay=0.9)
first: ac.Subject = ac.quantizer(layout="BDT", update="ema", commitment=0.25)(print)
second: ac.Subject = ac.sampler(print)
third: ac.Subject = ac.sampler(print, tail="drop")
fourth: ac.Subject = ac.window()(print)

class GainTraits(ac.Traits):
    clips: bool = ac.trait("Whether it clips.", default=False)

gain = ac.Kind(name="gain", summary="", arguments=(), returns="", traits=GainTraits)
gain(clips=True)
gain(clips="yes")  # error

def rule(trial: ac.Trial[GainTraits]) -> None:
    ac.expect(trial.traits.clips, "")
    ac.expect(trial.traits.clisp, "")  # error
"""


def test_mypy_reports_just_the_wrong_lines(tmp_path):
    usage = tmp_path / "usage.py"
    usage.write_text(USAGE, encoding="utf-8")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", usage]
    # In the project's folder, so that it shares the cache of the project's own mypy run.
    environment = os.environ | {"PYTHONPATH": ""}
    output = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False).stdout
    reported = {int(line) for line in re.findall(r"usage\.py:(\d+): error", output)}
    assert reported == {number for number, line in enumerate(USAGE.splitlines(), 1) if "# error" in line}, output
