"""Losses, masked normalisation and finite scalar codes, forward and backward, each beside its fastest peer."""

import functools
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor, nn

import audioref
from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.shared import Prepare, count_on_simulated_gpu, peer, role_of
from audioref_benchmarks.suite.signals import speech
from audioref_conformance import Subject
from audioref_conformance.kinds.signal.audio_loss.driver import Driver, total_and_parts

RATE = 22_050
LEVELS = [8, 5, 5, 5]
# Clips and samples: one crop of a vocoder's, and a batch of whole seconds.
LOSS_BATCHES = pytest.mark.parametrize(("clips", "samples"), [(1, 8192), (8, RATE)])
LOSSES: dict[str, dict[str, Callable[[], nn.Module]]] = {
    "multi-resolution STFT": {
        "audioref": audioref.MultiResolutionSTFTLoss,
        "auraloss": lambda: peer("auraloss.freq").MultiResolutionSTFTLoss(),
    },
    "mel": {
        "audioref": audioref.MelLoss,
        "auraloss": lambda: peer("auraloss.freq").MelSTFTLoss(RATE, n_mels=80, w_sc=0),
    },
}


def gradient_of(function: Callable[[Tensor], Tensor], x: Tensor) -> Callable[[], Tensor]:
    x = x.requires_grad_()
    return lambda: torch.autograd.grad(function(x).sum(), x)[0]


def time_gradient(measure: Measure, prepare: Prepare, device: str, contender: str, **row: Any) -> None:
    gradient: Any = measure(prepare(device), device=device, contender=contender, role=role_of(contender), **row)
    assert gradient.isfinite().all()
    count_on_simulated_gpu(measure, prepare)


def loss_inputs(measure: Measure, clips: int, samples: int, device: str) -> tuple[Tensor, Tensor]:
    """An estimate and its target, each (clips, samples)."""
    target = speech(clips if measure.timed else 1, samples, RATE)
    noise = torch.randn(target.shape, generator=torch.Generator().manual_seed(0))
    return (0.8 * target + 0.01 * noise).to(device), target.to(device)


@pytest.mark.kind("audio_loss")
@pytest.mark.beside_subjects
@pytest.mark.parametrize("contender", ["audioref", "auraloss"])
@LOSS_BATCHES
@pytest.mark.parametrize("name", LOSSES)
def test_loss(measure: Measure, name: str, clips: int, samples: int, device: str, contender: str) -> None:
    def prepare(device: str) -> Callable[[], Tensor]:
        loss, (estimate, target) = LOSSES[name][contender]().to(device), loss_inputs(measure, clips, samples, device)
        return gradient_of(lambda x: loss(x, target[:, None]), estimate[:, None])

    group = f"{name} loss: forward and backward"
    time_gradient(measure, prepare, device, contender, group=group, case=f"{clips} × {samples:,} samples")


@pytest.mark.kind("audio_loss")
@LOSS_BATCHES
def test_loss_of_subject(measure: Measure, clips: int, samples: int, device: str, subject: Subject) -> None:
    """In a group of its own, since it may compute any loss."""
    driver, samples = Driver(measure.trial), subject.traits["length"] or samples
    if driver.traits.takes != "waves" or driver.takes_weights:
        pytest.skip("the waves that its traits rule out")
    estimate, target = loss_inputs(measure, clips, samples, device)
    lengths = [torch.full((len(target),), samples, device=device)] if driver.takes_lengths else []
    row: dict[str, Any] = {"group": "your loss: forward and backward", "case": f"{clips} × {samples:,} samples"}
    work = gradient_of(lambda x: total_and_parts(driver.function(x, target, *lengths))[0], estimate)
    assert measure(work, contender=subject.name, role="subject", device=device, **row).shape == target.shape


def standardize_with_mask(x: Tensor, lengths: Tensor) -> Tensor:
    mask = torch.arange(x.shape[2], device=x.device) < lengths[:, None, None]
    centred = (x - (x * mask).sum(2, keepdim=True) / lengths[:, None, None]) * mask
    return centred / (centred.square().sum(2, keepdim=True) / lengths[:, None, None]).sqrt()


def standardize_each_item(x: Tensor, lengths: Tensor) -> Tensor:
    items = [item[None, :, :length] for item, length in zip(x, lengths.tolist(), strict=True)]
    normalised = [nn.functional.instance_norm(item, eps=1e-10) for item in items]
    return torch.cat([nn.functional.pad(item, (0, x.shape[2] - item.shape[2])) for item in normalised])


STANDARDIZERS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "audioref": audioref.standardize,
    "plain masked recipe": standardize_with_mask,
    "instance_norm on each item": standardize_each_item,
}


@pytest.mark.kind("padded_module")
@pytest.mark.parametrize("contender", STANDARDIZERS)
def test_standardize(measure: Measure, device: str, contender: str) -> None:
    clips, generator = 32 if measure.timed else 2, torch.Generator().manual_seed(0)
    x, lengths = torch.randn(clips, 80, 800, generator=generator) * 2 - 5, torch.linspace(100, 800, clips).long()
    standardize = STANDARDIZERS[contender]
    torch.testing.assert_close(standardize(x, lengths), standardize_with_mask(x, lengths), atol=1e-4, rtol=0)

    def prepare(device: str) -> Callable[[], Tensor]:
        on_device = lengths.to(device)
        return gradient_of(lambda x: standardize(x, on_device), x.to(device, copy=True))

    group = "standardising a padded batch: forward and backward"
    time_gradient(measure, prepare, device, contender, group=group, case="32 mels of 100–800 frames")


def finite_scalar_step(contender: str, shape: tuple[int, int], device: str) -> Callable[[], Tensor]:
    is_ours = contender == "audioref"
    module = audioref.FiniteScalarQuantizer(LEVELS, -1) if is_ours else peer("vector_quantize_pytorch").FSQ(LEVELS)
    module.to(device)
    latents = torch.randn(*shape, len(LEVELS), generator=torch.Generator().manual_seed(0))
    return gradient_of(lambda x: module(x)[0], latents.to(device))


@pytest.mark.kind("tokenizer")
@pytest.mark.parametrize("contender", ["audioref", "vector-quantize-pytorch"])
@pytest.mark.parametrize(("clips", "frames"), [(1, 100), (32, 1000)])
def test_finite_scalar(measure: Measure, clips: int, frames: int, device: str, contender: str) -> None:
    prepare = functools.partial(finite_scalar_step, contender, (clips, frames))
    group, case = "finite scalar quantiser: forward and backward", f"{clips} × {frames:,} frames, levels 8·5·5·5"
    time_gradient(measure, prepare, device, contender, group=group, case=case)
