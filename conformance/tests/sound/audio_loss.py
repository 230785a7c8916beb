import torch
import torch.nn.functional as F

import audioref_conformance as ac


def si_sdr(estimate, target, eps):
    scaled = target * (estimate * target).sum(1, keepdim=True) / (target.square().sum(1, keepdim=True) + eps)
    return 10 * ((scaled.square().sum(1) + eps) / ((estimate - scaled).square().sum(1) + eps)).log10()


@ac.audio_loss()
def negative_and_scale_invariant():
    return lambda estimate, target: -si_sdr(estimate, target, 1e-8).mean()


@ac.audio_loss(silence=False)
def unbounded_at_the_target():
    return lambda estimate, target: -si_sdr(estimate, target, 0).mean()


@ac.audio_loss()
def plain_function():
    return F.l1_loss


@ac.audio_loss()
def summed():
    return torch.nn.MSELoss(reduction="sum")


@ac.audio_loss()
def weighted_by_length():
    def loss(estimate, target, lengths):
        real = torch.arange(int(lengths.max()), device=target.device) < lengths[:, None]
        return (estimate - target)[real].abs().mean()

    return loss


@ac.audio_loss()
def needs_long_input():
    def spectra(waves, n_fft=32768):
        return torch.stft(waves, n_fft, n_fft, window=waves.new_ones(n_fft), return_complex=True).abs()

    return lambda estimate, target: F.l1_loss(spectra(estimate), spectra(target))


@ac.audio_loss()
def random_crops():
    def loss(estimate, target, hop_length=256):
        places = torch.randint(target.shape[1] - hop_length, (len(target), 1)) + torch.arange(hop_length)
        return (estimate - target).gather(1, places.to(target.device)).square().mean()

    return loss


@ac.audio_loss(pooled=True)
def error_to_signal_of_the_batch():
    return lambda estimate, target: (estimate - target).square().sum() / (target.square().sum() + 1e-8)
