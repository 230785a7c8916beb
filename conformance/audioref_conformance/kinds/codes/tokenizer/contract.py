"""The contract of a tokeniser."""

import torch

from audioref_conformance.kinds.codes.tokenizer.driver import Driver
from audioref_conformance.kinds.codes.tokenizer.traits import TokenizerTraits, TokenizerTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, template_beside


def smoke(trial: TokenizerTrial) -> None:
    driver = Driver(trial)
    driver.find_length()
    x = driver.input(0)
    tensors, size = len(driver.tokens(x)), trial.traits.size
    if isinstance(size, tuple | list) and len(size) != tensors:
        raise AdapterError(f"size has {len(size)} numbers, but encode(x) gives {tensors} tensors of tokens")
    if driver.has_forward:
        with torch.no_grad():
            shapes = [tuple(values.shape) for values in (driver.forward(x), driver.rebuilt(x))]
        # A codec may trim its forward values to the input's length, and can't do so from tokens alone.
        time = trial.traits.time_axis - x.ndim
        if len({(len(shape), shape[:time], shape[time:][1:]) for shape in shapes}) > 1:
            raise AdapterError(
                f"with layout={trial.traits.layout!r} and x of shape {tuple(x.shape)}, forward(x) has shape "
                f"{shapes[0]}, but decode(tokens) has shape {shapes[1]}"
            )


KIND = Kind(
    name="tokenizer",
    summary="A quantiser or codec of any design, at its own sizes: FSQ, LFQ, groups, heads, several rates or Gumbel.",
    arguments=(),
    returns="a dict with `module`, `encode(x)` and `decode(tokens)`; optionally `forward(x)`, which gives the values",
    smoke=smoke,
    traits=TokenizerTraits,
    template=template_beside(__file__),
)
