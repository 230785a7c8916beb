"""Broken losses."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from audioref_conformance.kinds.signal.audio_loss.contract import KIND


def _spectra(waves: Tensor) -> Tensor:
    return torch.stft(waves, 256, window=torch.hann_window(256, device=waves.device), return_complex=True).flatten(1)


def _pooled_convergence(estimate: Tensor, target: Tensor) -> Tensor:
    return (_spectra(estimate).abs() - _spectra(target).abs()).norm() / (_spectra(target).abs().norm() + 1e-8)


def _snr(estimate: Tensor, target: Tensor, eps: float = 1e-8) -> Tensor:
    return 10 * ((target.square().sum(1) + eps) / ((estimate - target).square().sum(1) + eps)).log10().mean()


@KIND.fault("least_at_target")
def minimises_the_ratio() -> Any:
    """Returns the signal-to-noise ratio without its minus sign."""
    return _snr


@KIND.fault("least_at_target")
def power_against_magnitude() -> Any:
    """Compares the estimate's power with the target's magnitude."""
    return lambda estimate, target: (_spectra(estimate).abs().square() - _spectra(target).abs()).abs().mean()


@KIND.fault("mean_over_items")
def norms_over_the_batch() -> Any:
    """Takes the norms of a relative error over the whole batch."""
    return _pooled_convergence


@KIND.fault("mean_over_items")
def divides_by_the_batch_twice() -> Any:
    """Divides a mean by the batch size."""
    return lambda estimate, target: (estimate - target).abs().mean() / len(target)


@KIND.fault("quiet_items_count", pooled=True)
def pools_on_purpose() -> Any:
    """Takes its norms over the whole batch, and says so."""
    return _pooled_convergence


@KIND.fault("ignores_batch_size")
def sums_its_items() -> Any:
    """Sums over the batch."""
    return lambda estimate, target: (estimate - target).abs().mean(1).sum()


@KIND.fault("pairs_rows")
def broadcasts() -> Any:
    """Subtracts (B, T) from (B, 1, T)."""
    return lambda estimate, target: (estimate[:, None] - target).abs().mean()


@KIND.fault("pairs_rows")
def broadcasts_one_term() -> Any:
    """Adds a term that broadcasts to one that doesn't."""
    return lambda estimate, target: (estimate - target).abs().mean() + (estimate[:, None] - target).square().mean()


@KIND.fault("pairs_rows", takes="events")
def broadcasts_clip_labels() -> Any:
    """Pools events over time, and subtracts labels (B,) from chances (B, 1)."""
    return lambda logits, labels: (logits.sigmoid().amax(1, keepdim=True) - labels.amax(1)).square().mean()


@KIND.fault("least_at_target", takes="events")
def swaps_clip_labels() -> Any:
    """Pools events over time, and takes a label of 1 for a clip without any."""
    return lambda logits, labels: F.binary_cross_entropy_with_logits(logits.amax(1), 1 - labels.amax(1))


@KIND.fault("finite_on_silence")
def no_epsilon() -> Any:
    """Takes the logarithm of the target's energy as it is."""
    return lambda estimate, target: -_snr(estimate, target, eps=0)


@KIND.fault("finite_gradients")
def root_of_zero() -> Any:
    """Takes magnitudes as the root of a sum of squares, whose slope at 0 is infinite."""

    def magnitudes(waves: Tensor) -> Tensor:
        return torch.view_as_real(_spectra(waves)).square().sum(-1).sqrt()

    return lambda estimate, target: (magnitudes(estimate) - magnitudes(target)).abs().mean()


@KIND.fault("descends")
def detaches_the_estimate() -> Any:
    """Detaches the estimate in place of the target."""
    return lambda estimate, target: (estimate.detach() - target).abs().mean()


def _real(waves: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(waves.shape[1], device=waves.device) < lengths[:, None]


@KIND.fault("ignores_padding")
def averages_over_padding() -> Any:
    """Masks the errors, but divides by the padded size."""
    return lambda estimate, target, lengths: ((estimate - target).abs() * _real(target, lengths)).mean()


@KIND.fault("ignores_padding")
def masks_only_the_target() -> Any:
    """Divides by the real samples, but leaves the estimate's padding in the sum."""
    return lambda estimate, target, lengths: (estimate - target * _real(target, lengths)).abs().sum() / lengths.sum()


@KIND.fault("ignores_padding", takes="conditions", layout="BT")
def noise_in_the_padding() -> Any:
    """Masks a flow's predicted velocity, but not the velocity that it is compared with."""

    def loss(condition: Tensor, target: Tensor, lengths: Tensor) -> Tensor:
        velocity = target - torch.randn_like(target)
        return (condition * _real(target, lengths) - velocity).square().sum() / lengths.sum()

    return loss


def _ctc(log_probabilities: Tensor, labels: Tensor, lengths: Tensor, label_lengths: Tensor) -> Tensor:
    return F.ctc_loss(log_probabilities.transpose(0, 1), labels, lengths, label_lengths, reduction="none")


@KIND.fault("ignores_padding", takes="transcripts", width=8)
def truncates_label_shares() -> Any:
    """Carries the lengths of its labels as float32 shares of the width, and gets them back without rounding."""
    return lambda scores, labels, lengths, counts: _ctc(
        scores, labels, lengths, (counts / labels.shape[1] * labels.shape[1]).long()
    ).mean()


@KIND.fault("finite_without_labels", takes="transcripts", width=8)
def divides_by_the_labels() -> Any:
    """Divides each item's loss by its number of labels, even if that is 0."""
    return lambda scores, labels, lengths, counts: (_ctc(scores, labels, lengths, counts) / counts).mean()


@KIND.fault("finite_without_events", takes="events")
def divides_by_the_weights() -> Any:
    """Divides by the sum of the weights, even if that is 0."""
    return lambda logits, labels, weights: (
        F.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum") / weights.sum()
    )


@KIND.fault("finite_without_events", "finite_when_confident", takes="events")
def balances_by_hand() -> Any:
    """Averages the logarithm of a sigmoid over the events, and that of its complement over the rest."""

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        return -logits.sigmoid()[labels == 1].log().mean() - (1 - logits.sigmoid())[labels == 0].log().mean()

    return loss


@KIND.fault("descends", takes="scores")
def keeps_the_last_critic() -> Any:
    """Assigns each critic's loss where it should add it."""
    return lambda generated: (1 - generated[-1]).square().mean()


def _of_two_terms(
    total: Callable[[Tensor, Tensor], Tensor], report: Callable[[Tensor], Any] = lambda part: part
) -> Any:
    """A loss that returns ``total(l1, l2)``, and its parts in the form that ``report`` gives them."""

    def loss(estimate: Tensor, target: Tensor) -> Any:
        l1, l2 = (estimate - target).abs().mean(), (estimate - target).square().mean()
        return total(l1, l2), {"l1": report(l1), "l2": report(l2)}

    return loss


@KIND.fault("weights_hold", term_weights={"l1": 1, "l2": 10})
def weights_twice() -> Any:
    """Weights a term, and weights it again in the sum."""
    return _of_two_terms(lambda l1, l2: l1 + 10 * 10 * l2)


@KIND.fault("parts_add_up")
def sums_into_its_first_part() -> Any:
    """Adds to the total in place, while that is still the same tensor as the first part."""
    return _of_two_terms(lambda l1, l2: l1.add_(l2))


@KIND.fault("terms_train", term_weights={"l1": 45, "l2": 1})
def detaches_a_small_term() -> Any:
    """Detaches a term that has a small share of the gradient."""
    return _of_two_terms(lambda l1, l2: 45 * l1 + l2.detach())


@KIND.fault("terms_train", term_weights={"l1": 1, "l2": 10})
def adds_a_logged_number() -> Any:
    """Adds the number that it logs for a term, and not the term."""
    return _of_two_terms(lambda l1, l2: l1 + 10 * l2.item(), report=Tensor.item)
