"""What a training step costs on a GPU beyond its arithmetic."""

from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.driver import Driver, noise
from audioref_conformance.kinds.codes.quantizer.training_step import WAITS_PER_CODEBOOK, training_step
from audioref_conformance.kinds.codes.quantizer.traits import QuantizerTrial
from audioref_conformance.kinds.host_waits import expect_few_waits, on_a_gpu


@KIND.should()
def host_waits(trial: QuantizerTrial) -> None:
    """On a GPU, a steady training step makes the CPU wait at most twice: enough to ask whether the codebook has
    started, and whether a code is dead.

    At each `.item()`, boolean index or blocking copy, the GPU's queue runs empty and it idles until the CPU refills it.
    """
    with on_a_gpu(trial):
        quantizer = Driver(trial)
        quantizer.warm_up()
        step = training_step(quantizer, noise(0, 32 * quantizer.size, quantizer.dim))
        expect_few_waits(step, WAITS_PER_CODEBOOK, "a training step")
