"""The codebook under every quantiser: its start, its ages, revival, and agreement between ranks."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from audioref._arguments import check_int
from audioref._distributed import rank, world_size
from audioref._seeding import derive_seed, seeded_generator
from audioref.quantization._vectors import draw_distinct, is_finite, sum_over_ranks, working_dtype
from audioref.quantization.search import nearest_code

FORMAT_VERSION = 1
INITIAL_DEVIATION = 1.1


class Codebook(nn.Module):
    """``num_tokens`` codes of ``latent_dim`` numbers, in ``embedding.weight`` (K, D).

    A training call is ``_prepare``, a search, then ``_record``. Both hold collectives, so every branch in them
    depends only on state that is equal on all ranks, never on this rank's batch.
    """

    initialized: Tensor
    age: Tensor
    seed: Tensor
    steps: Tensor
    format_version: Tensor

    def __init__(
        self, latent_dim: int, num_tokens: int, dim: int, init_mode: str, max_age: int | None, seed: int
    ) -> None:
        super().__init__()
        self.latent_dim = check_int("latent_dim", latent_dim, 1)
        self.num_tokens = check_int("num_tokens", num_tokens, 1)
        self.dim = check_int("dim", dim)
        self.init_mode = init_mode
        self.max_age = None if max_age is None else check_int("max_age", max_age, 0)
        seed = derive_seed("codebook", check_int("seed", seed))

        codes = torch.randn(self.num_tokens, self.latent_dim, generator=seeded_generator(seed), device="cpu")
        codes = (INITIAL_DEVIATION * codes).to(torch.get_default_device())
        self.embedding = nn.Embedding.from_pretrained(codes, freeze=False)
        self.register_buffer("initialized", torch.zeros(1))
        # Integers, which .bfloat16() leaves alone: in bf16, 256 + 1 is 256.
        self.register_buffer("age", torch.zeros(self.num_tokens, dtype=torch.int64))
        self.register_buffer("seed", torch.tensor(seed))
        self.register_buffer("steps", torch.tensor(0))
        self.register_buffer("format_version", torch.tensor(FORMAT_VERSION))

    def extra_repr(self) -> str:
        return f"dim={self.dim}, init_mode={self.init_mode!r}, max_age={self.max_age}"

    def _generator(self, *purpose: int | str) -> torch.Generator:
        """A stream that depends on saved state alone."""
        return seeded_generator(int(self.seed), int(self.steps), *purpose)

    @torch.no_grad()
    def _prepare(self, vectors: Tensor, kmeans_iters: int = 0) -> None:
        """Start the codebook from ``vectors`` (N, D) if that is still to do; otherwise replace its dead codes."""
        if world_size() > 1 and self.steps == 0:
            # Ranks may have been given different seeds, and may have no DistributedDataParallel to even them out.
            dist.broadcast(self.embedding.weight.detach(), 0)
            dist.broadcast(self.seed, 0)
        if self.init_mode != "normal" and not self.initialized:
            self._start(vectors, kmeans_iters)
        elif self.max_age is not None:
            dead = (self.age > self.max_age).nonzero()[:, 0]
            if len(dead):
                self._replace(dead, vectors)

    def _start(self, vectors: Tensor, kmeans_iters: int) -> None:
        started = len(self._replace(torch.arange(self.num_tokens, device=vectors.device), vectors))
        if not started:
            return
        # Codes that a small batch couldn't fill are due for replacement at the next call.
        self.age[started:] = self.max_age or 0
        codes = self.embedding.weight[:started]
        for _ in range(kmeans_iters):
            counts, offsets = self._totals(vectors, nearest_code(vectors, codes), with_offsets=True)
            codes += (offsets / counts.clamp(min=1)[:, None])[:started]

    def _replace(self, codes: Tensor, vectors: Tensor) -> Tensor:
        """Overwrite as many of ``codes`` (indices) as there are different vectors; returns those."""
        weight = self.embedding.weight
        drawn = draw_distinct(vectors.to(weight.dtype), len(codes), self._generator("draw", rank()))
        codes = codes[: len(drawn)]
        weight[codes] = drawn
        self.age[codes] = 0
        return codes

    def _totals(self, vectors: Tensor, indices: Tensor, with_offsets: bool) -> tuple[Tensor, Tensor]:
        """Per code, over all ranks' finite vectors: how many chose it (K,), and the sum of vector − code (K, D).

        Offsets from the code stay accurate far from the origin, where sums of the vectors would not.
        """
        weight = self.embedding.weight
        dtype = working_dtype(weight)
        vectors = vectors.to(dtype)
        finite = is_finite(vectors)
        if not finite.all():
            vectors, indices = vectors[finite], indices[finite]
        totals = indices.bincount(minlength=self.num_tokens).to(dtype)[:, None]
        if with_offsets:
            offsets = vectors - weight.index_select(0, indices)
            totals = torch.cat([totals, offsets.new_zeros(weight.shape).index_add_(0, indices, offsets)], 1)
        totals = sum_over_ranks(totals)
        return totals[:, 0], totals[:, 1:]

    @torch.no_grad()
    def _record(self, vectors: Tensor, indices: Tensor, with_offsets: bool = False) -> tuple[Tensor, Tensor]:
        """Age the codes that no rank used, and return ``_totals``. A call without one usable vector ages nothing."""
        counts, offsets = self._totals(vectors, indices, with_offsets)
        used = counts > 0
        self.age.add_(used.any()).masked_fill_(used, 0)
        self.initialized.masked_fill_(used.any(), 1)
        self.steps += 1
        return counts, offsets

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Codebook":
        """Keep buffers out of half precision, where a moving average's small steps round to nothing."""
        before = [(module, dict(module.named_buffers(recurse=False))) for module in self.modules()]
        super()._apply(fn, recurse)
        for module, buffers in before:
            for name, buffer in buffers.items():
                converted = getattr(module, name)
                if converted.dtype in (torch.float16, torch.bfloat16):
                    setattr(module, name, buffer.to(converted.device))
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if prefix + "format_version" in state_dict:
            version = int(state_dict[prefix + "format_version"])
            if version > FORMAT_VERSION:
                raise ValueError(f"{prefix}format_version is {version}; this audioref reads up to {FORMAT_VERSION}")
        elif prefix + "age" in state_dict:  # The copied code's checkpoint: float ages, and no random state.
            state_dict[prefix + "age"] = state_dict[prefix + "age"].long()
            state_dict[prefix + "seed"] = self.seed
            state_dict[prefix + "steps"] = torch.zeros_like(self.steps)
            state_dict[prefix + "format_version"] = self.format_version
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
