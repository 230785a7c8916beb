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


def real_frames(lengths):
    return torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]


@ac.audio_loss(takes="frames", width=6, term_weights={"l1": 45, "delta": 2, "unused": 0})
def masked_frames_and_their_differences():
    def loss(estimate, target, lengths):
        error, real = (estimate - target).mT, real_frames(lengths)
        l1, delta = error[real].abs().mean(), error.diff(dim=1)[real[:, 1:]].square().mean()
        return 45 * l1 + 2 * delta, {"l1": l1.item(), "delta": delta.detach(), "worst": error[real].max()}

    return loss


@ac.audio_loss(takes="conditions", layout="BTD", width=6)
def flow_matching():
    network = torch.nn.Linear(12, 6)

    def loss(condition, target, lengths):
        time, noise = torch.rand_like(target[:, :1, :1]), torch.randn_like(target)
        velocity = network(torch.cat([condition, noise.lerp(target, time)], -1))
        return (velocity - (target - noise))[real_frames(lengths)].square().mean()

    return loss


@ac.audio_loss(takes="events", layout="BTD", width=5)
def weighted_events_and_dice():
    def loss(logits, labels, weights, lengths):
        entropy = F.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum") / (weights.sum() + 1)
        found = logits.sigmoid() * real_frames(lengths)[..., None]
        dice = 1 - (2 * (found * labels).sum() + 1) / (found.sum() + labels.sum() + 1)
        return {"loss": entropy + dice, "entropy": entropy, "dice": dice}

    return loss


@ac.audio_loss(takes="events", layout="BTD", width=10)
def tags_of_whole_clips():
    return lambda logits, labels: F.binary_cross_entropy_with_logits(logits.amax(1), labels.amax(1))


@ac.audio_loss(takes="events")
def weak_label_by_the_maximum():
    return lambda logits, labels: F.binary_cross_entropy_with_logits(logits.amax(1), labels.amax(1))


def linear_softmax(logits, labels):
    chances = logits.sigmoid()
    pooled = chances.square().sum(1) / (chances.sum(1) + 1e-7)
    return F.binary_cross_entropy(pooled.clamp(1e-7, 1 - 1e-7), labels.amax(1))


@ac.audio_loss(takes="events")
def weak_label_by_linear_softmax():
    return linear_softmax


@ac.audio_loss(takes="events", layout="BTD", width=2)
def weak_labels_of_two_classes():
    return linear_softmax


@ac.audio_loss(takes="events", layout="BTD", width=1, silence=False)
def counts_of_events():
    return lambda logits, labels: F.mse_loss(logits.sigmoid().mean(1), labels.mean(1))


@ac.audio_loss(takes="classes", layout="BDT", width=7)
def smoothed_cross_entropy():
    return lambda scores, classes, lengths: F.cross_entropy(
        scores, classes.masked_fill(~real_frames(lengths), -100), label_smoothing=0.1
    )


@ac.audio_loss(takes="transcripts", width=6)
def ctc_with_the_last_class_blank():
    return lambda scores, *rest: F.ctc_loss(scores.transpose(0, 1), *rest, blank=5)


@ac.audio_loss(takes="scores")
def hinge_critics():
    return lambda generated, real: sum(
        (1 + fake).relu().mean() + (1 - true).relu().mean() for fake, true in zip(generated, real, strict=True)
    )
