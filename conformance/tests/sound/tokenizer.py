import math

import torch
import torch.nn.functional as F
from torch import nn

import audioref_conformance as ac


def adapted(module):
    return {"module": module, "encode": module.encode, "decode": module.decode, "forward": module}


class Gumbel(nn.Module):
    def __init__(self, samples_in_evaluation):
        super().__init__()
        self.logits, self.codes, self.always = nn.Linear(6, 12), nn.Embedding(12, 3), samples_in_evaluation

    def choices(self, x):
        if self.training or self.always:
            return F.gumbel_softmax(self.logits(x), hard=True)
        return F.one_hot(self.logits(x).argmax(-1), 12).float()

    def encode(self, x):
        return self.choices(x).argmax(-1)

    def decode(self, tokens):
        return self.codes(tokens)

    def forward(self, x):
        return self.choices(x) @ self.codes.weight


@ac.tokenizer(layout="BTD", width=6, size=12)
def gumbel():
    return adapted(Gumbel(samples_in_evaluation=False))


@ac.tokenizer(layout="BTD", width=6, size=12)
def gumbel_that_always_samples():
    return adapted(Gumbel(samples_in_evaluation=True))


class TwoRates(nn.Module):
    """Signs of the mean of five frames, and of what is left; with a float scale among the tokens."""

    def encode(self, x):
        coarse = x.unflatten(-1, (-1, 5)).mean(-1) > 0
        fine = x > (coarse.float() - 0.5).repeat_interleave(5, -1)
        return {"stages": [coarse.to(torch.uint8), (fine.int(),)], "scale": x.abs().mean((1, 2), keepdim=True)}

    def decode(self, tokens):
        coarse, (fine,) = tokens["stages"]
        return ((coarse - 0.5).repeat_interleave(5, -1) + (fine - 0.5)) * tokens["scale"]

    def forward(self, x):
        return x + (self.decode(self.encode(x)) - x).detach()


@ac.tokenizer(layout="BDT", size=(2, 2))
def two_rates():
    return adapted(TwoRates())


class ForInference(nn.Module):
    """Begins with a codebook of zeros, and caches the codes' norms until the next load."""

    def __init__(self):
        super().__init__()
        self.register_buffer("codes", torch.zeros(16, 80))
        self.norms = None

    def _load_from_state_dict(self, *arguments):
        self.norms = None
        super()._load_from_state_dict(*arguments)

    def encode(self, waves):
        if self.norms is None:
            self.norms = self.codes.norm(dim=1) + 1e-8
        return (waves.unflatten(1, (-1, 80)) @ self.codes.T / self.norms).argmax(-1).T


@ac.tokenizer(size=16)
def inference_only_on_waves():
    module = ForInference()
    return {"module": module, "encode": module.encode, "decode": lambda tokens: module.codes[tokens.T].flatten(1)}


@ac.tokenizer(layout="BT", size=256)
def mu_law():
    """Has no state, and is defined only for waves within ±1."""

    def encode(x):
        return (127.5 * x.sign() * (255 * x.abs()).log1p() / math.log(256) + 128).long()

    def decode(tokens):
        level = tokens / 127.5 - 1
        return level.sign() * (256 ** level.abs() - 1) / 255

    return {"module": nn.Identity(), "encode": encode, "decode": decode}
