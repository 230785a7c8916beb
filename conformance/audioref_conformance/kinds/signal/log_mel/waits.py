"""What a call costs on a GPU beyond its arithmetic, and a front end that costs too much."""

from collections.abc import Callable

import torch
from torch import Tensor

from audioref_conformance.kinds.host_waits import expect_few_waits, on_a_gpu
from audioref_conformance.kinds.signal.log_mel import reference, signals
from audioref_conformance.kinds.signal.log_mel.contract import KIND
from audioref_conformance.kinds.signal.log_mel.front_end import FrontEnd, settings_for
from audioref_conformance.kinds.signal.log_mel.traits import LogMelTrial


@KIND.should()
def host_waits(trial: LogMelTrial) -> None:
    """A front end that computes on the GPU doesn't make the CPU wait for it, after its first call.

    A range check or a window that is sent again at each call empties the GPU's queue, at every scale of a mel loss.
    """
    settings = settings_for(trial.traits)[0]
    wave = signals.noise(2 * settings.n_fft + 8 * settings.hop_length, settings.hop_length)
    with on_a_gpu(trial):
        with trial.device:  # A tensor inside a closure can't be moved afterwards.
            front_end = FrontEnd(trial, settings)
        waves = front_end.as_input(wave[None])
        try:
            expect_few_waits(lambda: front_end.implementation(waves), 0, "a call")
        finally:
            front_end.modules.cpu()  # The adapter may use the same module every time.


@KIND.fault("host_waits")
def checks_the_range_at_each_call(*settings: int) -> Callable[[Tensor], Tensor]:
    """Asks whether the waves lie within ±1, to print a warning."""
    front_end = reference.log_mel(*settings)

    def checked(waves: Tensor) -> Tensor:
        if torch.max(waves.abs()) > 1:
            print("the waves exceed full scale")
        return front_end(waves)

    return checked
