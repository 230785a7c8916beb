"""Fits a mel front end to the kind ``log_mel``, at the run's own settings."""

import itertools

from audioref_conformance.kinds.signal.log_mel.convention import PADDINGS, Settings
from audioref_conformance.kinds.signal.log_mel.diagnosis import Probe
from audioref_conformance.rehearsal.parts import MelFrontEnd
from audioref_conformance.rehearsal.values import Made, Name, code, setting
from audioref_conformance.target_writing.evidence import Evidence, recipe_of
from audioref_conformance.target_writing.source import Adapter, Unfit


def fit(part: MelFrontEnd, adapter: Adapter, evidence: Evidence) -> None:
    recipe, wave = recipe_of(part), code("wave")
    if part.method:
        adapter.body = [code("module = {}", recipe)]
        call = Made(Name("builtins", "module" if part.method == "forward" else f"module.{part.method}"), (wave,))
    else:
        call = Made(recipe.maker, (wave,), recipe.kwargs)
    # Where no gradient passed in the run, none is asked of it.
    adapter.body.append(code("return lambda wave: {}" + ".detach()" * (not part.in_loss), call))

    found = {name: setting(recipe, name) for name in Settings._fields}
    found["win_length"] = found["win_length"] or found["n_fft"]
    if unknown := [name for name, value in found.items() if not value]:
        raise Unfit(f"its arguments don't show its {', '.join(unknown)}")
    settings = Settings(**{name: int(value) for name, value in found.items()})
    limits = {name: value for name in ("f_min", "f_max") if (value := setting(recipe, name))}
    adapter.traits = settings._asdict() | limits | ({"loss": True} if part.in_loss else {})

    trial = evidence.trial(adapter)
    for drops_last_frame, padding in itertools.product((False, True), PADDINGS):
        framing = {"padding": padding} | ({"drops_last_frame": True} if drops_last_frame else {})
        if Probe(trial.assuming(**framing), settings).fitting:
            adapter.traits |= framing
            return
    raise Unfit(f"its values aren't what its arguments describe. {Probe(trial, settings).explanation.rstrip('.')}")
