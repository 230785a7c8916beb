"""Broken searches."""

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.codebook_search.contract import KIND


def _direct(x: Tensor, codebook: Tensor) -> Tensor:
    return (x.float()[:, None] - codebook.float()).square().sum(2)


def _expanded(x: Tensor, codebook: Tensor) -> Tensor:
    return x.square().sum(1, keepdim=True) - 2 * x @ codebook.T + codebook.square().sum(1)


@KIND.fault("nearest", "own_code")
def forgets_the_factor_two(x: Tensor, codebook: Tensor) -> Tensor:
    """Scores by |c|² − x·c."""
    return (codebook.square().sum(1) - x @ codebook.T).argmin(1)


@KIND.fault("nearest")
def indices_in_a_byte(x: Tensor, codebook: Tensor) -> Tensor:
    """Stores indices in a byte, which wraps from code 256 on."""
    return _direct(x, codebook).argmin(1).byte()


@KIND.fault("own_code")
def root_of_a_negative(x: Tensor, codebook: Tensor) -> Tensor:
    """Takes the root of distances that rounded below zero, and passes over the NaN."""
    return _expanded(x, codebook).sqrt().nan_to_num(torch.inf).argmin(1)


@KIND.fault("batch_independent")
def leaves_last_chunk(x: Tensor, codebook: Tensor) -> Tensor:
    """Works through whole chunks of 256 rows, and leaves the rest at code 0."""
    indices = _direct(x, codebook).argmin(1)
    indices[max(256, len(x) // 256 * 256) :] = 0
    return indices


@KIND.fault("any_layout")
def reads_memory_in_order(x: Tensor, codebook: Tensor) -> Tensor:
    """Ignores the strides, as a custom kernel may."""
    return _direct(x.as_strided(x.shape, (x.shape[1], 1)), codebook).argmin(1)


@KIND.fault("off_origin", "low_precision")
def expanded_form(x: Tensor, codebook: Tensor) -> Tensor:
    """Computes |x|² − 2x·c + |c|² in the input's dtype."""
    return _expanded(x, codebook).argmin(1)


@KIND.fault("lowest_tie")
def last_of_equals(x: Tensor, codebook: Tensor) -> Tensor:
    """Takes the highest index on ties."""
    return len(codebook) - 1 - _direct(x, codebook.flip(0)).argmin(1)


@KIND.fault("empty")
def joins_no_chunks(x: Tensor, codebook: Tensor) -> Tensor:
    """Concatenates an empty list of chunks."""
    return torch.cat([_direct(x[i : i + 1000], codebook).argmin(1) for i in range(0, len(x), 1000)])


@KIND.fault("nan_code")
def plain_argmin(x: Tensor, codebook: Tensor) -> Tensor:
    """Uses `argmin`, for which NaN is the least."""
    return _direct(x, codebook).argmin(1)


@KIND.fault("own_code")
def leaves_last_codes(x: Tensor, codebook: Tensor) -> Tensor:
    """Works through whole blocks of 4,096 codes, and never looks at the rest."""
    return _direct(x, codebook[: max(4096, len(codebook) // 4096 * 4096)]).argmin(1)


@KIND.fault("nearest")
def sums_tied_indices(x: Tensor, codebook: Tensor) -> Tensor:
    """Reads the index off a mask of the least distance, which adds up the indices of equal codes."""
    distances = _direct(x, codebook)
    return ((distances == distances.amin(1, keepdim=True)) * torch.arange(len(codebook), device=x.device)).sum(1)


@KIND.fault("nearest")
def caches_by_identity(x: Tensor, codebook: Tensor) -> Tensor:
    """Keeps what it derived from a codebook for as long as that is the same tensor."""
    return _direct(x, codebook.__dict__.setdefault("prepared", codebook.clone())).argmin(1)


@KIND.fault("inputs_untouched")
def centres_in_place(x: Tensor, codebook: Tensor) -> Tensor:
    """Subtracts the codebook's mean from the caller's own rows."""
    centre = codebook.mean(0)
    return _direct(x.sub_(centre), codebook - centre).argmin(1)
