import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import audioref_conformance as ac


def real(lengths, width):
    return torch.arange(width, device=lengths.device) < lengths[:, None]


@ac.padded_module(layout="BTD", width=8)
def deep_transformer_behind_a_lambda():
    """Left in training mode, with a mask that is True on padding and only as wide as the longest item."""
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 8, enable_nested_tensor=False)
    return lambda x, lengths: (model(x, src_key_padding_mask=(pad := ~real(lengths, int(lengths.max())))), pad)


@ac.padded_module(layout="BTD", width=4)
def sorted_lstm():
    lstm = nn.LSTM(4, 4, batch_first=True, bidirectional=True)
    return lambda x, lengths: pad_packed_sequence(lstm(pack_padded_sequence(x, lengths.cpu(), True))[0], True)


@ac.padded_module(layout="BDT", width=4, output_time_axis=1)
def wide_kernel_on_magnitudes():
    """Needs 61 frames and positive input, and keeps batch statistics."""
    layers = nn.Sequential(nn.Conv1d(4, 4, 61, stride=3), nn.BatchNorm1d(4))
    return lambda x, lengths: (layers((x + 1e-3).log()).mT, (lengths - 61) // 3 + 1)


@ac.padded_module(layout="BDT")
def statistics_pooling():
    def pool(x, lengths):
        weights = (real(lengths, x.shape[-1]) / lengths[:, None])[:, None]
        mean = (x * weights).sum(-1, keepdim=True)
        return torch.cat([mean, (((x - mean).square() * weights).sum(-1, keepdim=True) + 1e-6).sqrt()], 1).squeeze()

    return pool


@ac.padded_module(layout="BDT", width=4)
def sampled_posterior():
    """Random in evaluation mode, with a float mask (B, 1, T)."""
    project = nn.Conv1d(4, 4, 3, padding=1)

    def sample(x, lengths):
        mask = real(lengths, x.shape[-1])[:, None].float()
        return (project(x * mask) + torch.randn_like(x)) * mask, mask

    return sample


@ac.padded_module(layout="BT")
def patches_of_320():
    """Takes only whole patches, and blanks one more frame."""
    embed = nn.Linear(320, 4)

    def forward(x, lengths):
        return F.pad(embed(x.view(len(x), -1, 320)), (0, 0, 0, 1)), lengths // 320

    return forward


@ac.padded_module(layout="BDT", width=4, look_ahead=0)
class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(4, 4, 6, stride=2)

    def forward(self, x, lengths):
        return self.stream(x, None)[0], lengths // 2

    def stream(self, chunk, past):
        joined = F.pad(chunk, (4, 0)) if past is None else torch.cat([past, chunk], -1)
        return self.conv(joined), joined[..., -4:]


@ac.padded_module()
class TextEncoder(nn.Module):
    """Takes ids, finds its padding from its padding id, and returns a dict that begins with a loss."""

    def __init__(self):
        super().__init__()
        self.places, self.words = nn.Embedding(256, 8), nn.Embedding(20, 8, padding_idx=1)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, ids, lengths):
        x = self.words(ids) + self.places(torch.arange(ids.shape[1], device=ids.device))
        y = self.layer(x, src_key_padding_mask=ids == 1)
        return {"loss": y.mean(), "last_hidden_state": y, "attention_mask": ids != 1}


@ac.padded_module(layout="BTD", width=4)
def lstm_with_its_state():
    lstm = nn.LSTM(4, 4, batch_first=True)
    return lambda x, lengths: lstm(x)


@ac.padded_module(layout="BTD", width=4)
def packed_gru():
    gru = nn.GRU(4, 4, bidirectional=True)
    return lambda x, lengths: gru(pack_padded_sequence(x, lengths.cpu(), True, enforce_sorted=False))


class Normaliser(nn.Module):
    """Keeps the count, sum and sum of squares of real frames, and lets them decay."""

    def __init__(self, decay):
        super().__init__()
        self.decay = decay
        self.register_buffer("sums", torch.tensor([[1.0], [0.0], [1.0]]).repeat(1, 4))

    def forward(self, x, lengths):
        if self.training:
            frames = x.detach()[real(lengths, x.shape[1])]
            self.sums = self.decay * self.sums + torch.stack([(frames**power).sum(0) for power in range(3)])
        _, mean, square = self.sums / self.sums[0]
        return (x - mean) / (square - mean**2).sqrt()


@ac.padded_module(layout="BTD", width=4)
def corpus_normaliser():
    return Normaliser(decay=1)


@ac.padded_module(layout="BTD", width=4)
def moving_normaliser():
    return Normaliser(decay=0.9)
