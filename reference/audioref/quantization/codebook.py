"""The codebook under every quantiser: its start, its ages, revival, and agreement between ranks."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from typing_extensions import Self

from audioref._arguments import check_int
from audioref._distributed import rank, world_size
from audioref._seeding import derive_seed, seeded_generator
from audioref.quantization._graphs import is_recomputing
from audioref.quantization._loading import FORMAT_VERSION, LoadsWhole
from audioref.quantization._vectors import draw_distinct, is_broken, send, sum_over_ranks, working_dtype
from audioref.quantization.search import nearest_code, nearest_code_unless

INITIAL_DEVIATION = 1.1
_HALF_PRECISION = (torch.float16, torch.bfloat16)


class Codebook(LoadsWhole):
    """``num_tokens`` codes of ``latent_dim`` numbers, in ``embedding.weight`` (K, D).

    A training call is ``_renew_and_search``, ``_totals``, then ``_grow_older``. The first two hold collectives, so
    every branch in them depends only on state that is equal on all ranks, never on this rank's batch.
    """

    initialized: Tensor
    age: Tensor
    seed: Tensor
    steps: Tensor
    format_version: Tensor
    frozen = False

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

        codes = self._initial_codes(seed, torch.get_default_dtype()).to(torch.get_default_device())
        self.embedding = nn.Embedding.from_pretrained(codes, freeze=False)
        self.register_buffer("initialized", torch.zeros(1, dtype=working_dtype(codes)))
        # Integers, which .bfloat16() leaves alone: in bf16, 256 + 1 is 256.
        self.register_buffer("age", torch.zeros(self.num_tokens, dtype=torch.int64))
        self.register_buffer("seed", torch.tensor(seed))
        self.register_buffer("steps", torch.tensor(0))
        self.register_buffer("format_version", torch.tensor(FORMAT_VERSION))

    def freeze(self, frozen: bool = True) -> Self:
        """Hold the codes still in training: no start, revival, moving average or gradient. False lets them go again.

        Like ``requires_grad``, this is a setting, and no part of the state dict.
        """
        self.frozen = bool(frozen)
        if isinstance(weight := self.embedding.weight, nn.Parameter):
            weight.requires_grad_(not frozen)
            weight.grad = None  # An optimiser's momentum and weight decay move whatever has a gradient, even of zero.
        return self

    def extra_repr(self) -> str:
        settings = f"dim={self.dim}, init_mode={self.init_mode!r}, max_age={self.max_age}"
        return f"{settings}, frozen=True" if self.frozen else settings

    def _codes(self) -> Tensor:
        """(K, D). Frozen codes get no gradient, even after a ``requires_grad_()`` on the whole model."""
        return self.embedding.weight.detach() if self.frozen else self.embedding.weight

    def _takes_a_step(self) -> bool:
        """Whether this call is a step of training, which changes state."""
        if not (self.training and is_recomputing()):
            return self.training
        if self.frozen:  # The first pass took the step, and left the codes as they were.
            return False
        raise RuntimeError(
            f"{type(self).__name__} is being called again in the backward pass, as activation checkpointing does. Its "
            "training call changes the codebook, so the gradient would be wrong: call it outside the checkpointed "
            "function, or freeze() it"
        )

    def _initial_codes(self, seed: int, dtype: torch.dtype) -> Tensor:
        shape = (self.num_tokens, self.latent_dim)
        return INITIAL_DEVIATION * torch.randn(shape, generator=seeded_generator(seed), dtype=dtype, device="cpu")

    def _generator(self, *purpose: int | str) -> torch.Generator:
        """A stream that depends on saved state alone."""
        return seeded_generator(*torch.stack([self.seed, self.steps]).cpu().tolist(), *purpose)

    @torch.no_grad()
    def _renew_and_search(self, vectors: Tensor, kmeans_iters: int = 0) -> Tensor:
        """Start the codebook from ``vectors`` (N, D), or replace its dead codes, if that is due. Then their indices."""
        if torch.compiler.is_dynamo_compiling():  # Every line below would break the graph.
            return torch.compiler.disable(self._renew_and_search)(vectors, kmeans_iters)
        due = {"first call": (self.steps == 0)[None]}
        if self.init_mode != "normal" and not self.frozen:
            due["start"] = self.initialized == 0
        if self.max_age is not None and not self.frozen:
            due["revival"] = self.age > self.max_age
        # Most calls have nothing due, and learn that in the search's own wait for the device.
        indices, due = nearest_code_unless(due, vectors, self.embedding.weight)
        if indices is not None:
            return indices

        if due["first call"] and world_size() > 1:
            # Ranks may have been given different seeds, and may have no DistributedDataParallel to even them out.
            dist.broadcast(self.embedding.weight.detach(), 0)
            dist.broadcast(self.seed, 0)
        codes_were_set = (due["first call"] or due.get("start")) and not self._holds_initial_codes()
        if codes_were_set:
            self._keep_codes()
        if due.get("start") and not codes_were_set:
            self._start(vectors, kmeans_iters)
        elif "revival" in due and due["revival"].any():
            self._replace(send(due["revival"].nonzero()[:, 0], vectors.device), vectors)
        return nearest_code(vectors, self.embedding.weight)

    def _start(self, vectors: Tensor, kmeans_iters: int) -> None:
        started = len(self._replace(torch.arange(self.num_tokens, device=vectors.device), vectors))
        if not started:
            return
        # Codes that a small batch couldn't fill are due for replacement at the next call.
        self.age[started:] = self.max_age or 0
        codes = self.embedding.weight[:started]
        for _ in range(kmeans_iters):
            indices = nearest_code(vectors, codes)
            counts, offsets = self._totals(vectors, indices, codes.index_select(0, indices))
            codes += (offsets / counts.clamp(min=1)[:, None])[:started]

    def _keep_codes(self) -> None:
        """Go on from codes that the user set or loaded, as if the codebook had started from them."""
        self.initialized.fill_(1)

    def _holds_initial_codes(self) -> bool:
        """Whether the codes are still those that ``seed`` gives. Values show a write by any route, ``.data`` too."""
        codes, seed = self.embedding.weight.cpu().double(), int(self.seed)
        # They were drawn in the default dtype of the time, and may since have been rounded to half precision, or
        # nudged by weight decay while dropout left this stage out.
        drawn = (self._initial_codes(seed, dtype) for dtype in (torch.float32, torch.float64, *_HALF_PRECISION))
        return any(torch.allclose(codes, initial.double(), rtol=0.05, atol=0.05) for initial in drawn)

    def _replace(self, codes: Tensor, vectors: Tensor) -> Tensor:
        """Overwrite as many of ``codes`` (indices) as there are different vectors; returns those."""
        weight = self.embedding.weight
        drawn = draw_distinct(vectors.to(weight.dtype), len(codes), self._generator("draw", rank()))
        codes = codes[: len(drawn)]
        weight[codes] = drawn
        self.age.index_fill_(0, codes, 0)
        return codes

    def _totals(self, vectors: Tensor, indices: Tensor, codes: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Per code, over all ranks' finite vectors: how many chose it (K,), and the sum of vector − code (K, D).

        ``codes`` (N, D) are the chosen codes; without them the sums are (K, 0). Offsets from the code stay accurate
        far from the origin, where sums of the vectors would not.
        """
        vectors = vectors.to(working_dtype(self.embedding.weight))
        # Vectors that aren't finite go to one slot more. To leave them out would mean waiting for the device.
        slots = self.num_tokens + 1
        indices = indices.masked_fill(is_broken(vectors), self.num_tokens)
        width = 0 if codes is None else self.latent_dim
        totals = vectors.new_zeros(slots * (1 + width))  # One tensor, for one collective.
        counts, offsets = totals[:slots], totals[slots:].view(slots, width)
        counts.index_add_(0, indices, vectors.new_ones(indices.shape))
        if codes is not None:
            offsets.index_add_(0, indices, vectors - codes.to(vectors.dtype))
        sum_over_ranks(totals)
        return counts[:-1], offsets[:-1]

    def _grow_older(self, unused: Tensor, any_used: Tensor) -> None:
        """Count this call, and age the ``unused`` codes (K,). A call without one usable vector ages nothing."""
        self.steps.add_(1)
        if not self.frozen:
            self.age.add_(any_used).mul_(unused)
            self.initialized.masked_fill_(any_used, 1)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Keep buffers out of half precision, where a moving average's small steps round to nothing."""
        before = [(module, dict(module.named_buffers(recurse=False))) for module in self.modules()]
        super()._apply(fn, recurse)
        for module, buffers in before:
            for name, buffer in buffers.items():
                converted = getattr(module, name)
                if converted.dtype in _HALF_PRECISION:
                    setattr(module, name, buffer.to(converted.device))
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if prefix + "format_version" not in state_dict and isinstance(state_dict.get(prefix + "age"), Tensor):
            # The copied code's checkpoint: float ages, and no random state.
            state_dict[prefix + "age"] = state_dict[prefix + "age"].long()
            state_dict[prefix + "seed"] = self.seed
            state_dict[prefix + "steps"] = torch.zeros_like(self.steps)
            state_dict[prefix + "format_version"] = self.format_version
        for name, _ in self.named_buffers():
            if isinstance(saved := state_dict.get(prefix + name), Tensor) and saved.dtype in _HALF_PRECISION:
                state_dict[prefix + name] = saved.float()  # With assign=True, it would become the buffer as it is.
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
