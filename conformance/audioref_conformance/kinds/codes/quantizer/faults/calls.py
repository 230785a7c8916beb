"""Faults that show in one call."""

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.quantizer.faults.plain import Learned, Plain, subject


@subject("nearest")
class SearchWithoutCodeNorms(Plain):
    """Takes the largest dot product, as if the codes were normalised."""

    def search(self, rows: Tensor) -> Tensor:
        return (rows.float() @ self.codes.float().T).argmax(1)


@subject("autocast")
class SearchFollowsAutocast(Plain):
    """Lets autocast lower the matrix product in the distances."""

    def search(self, rows: Tensor) -> Tensor:
        return (self.codes.square().sum(1) - 2 * rows @ self.codes.T).argmin(1)


@subject("output_is_code")
class DetachesTheWrongWay(Plain):
    """Swaps the two sides of the straight-through difference."""

    def output(self, rows: Tensor, codes: Tensor) -> Tensor:
        return rows + (rows - codes).detach()


@subject("shape")
class ViewsItsInput(Plain):
    """Flattens with a view, which transposed input refuses."""

    def flatten(self, x: Tensor) -> Tensor:
        return x.view(-1, x.shape[-1])


@subject("shape")
class SqueezesItsOutput(Plain):
    """Loses the batch axis when there is one item."""

    def unflatten(self, values: Tensor, x: Tensor) -> Tensor:
        return values.view(x.shape).squeeze()


@subject("unusual_input")
class InfersTheVectorSize(Plain):
    """Reshapes with −1, which has no answer for an empty batch."""

    def unflatten(self, values: Tensor, x: Tensor) -> Tensor:
        return values.view(*x.shape[:-1], -1)


@subject("unusual_input")
class AssumesFloat32(Plain):
    """Casts the vectors to float32, whatever the codebook is."""

    def usable(self, rows: Tensor, real: Tensor) -> Tensor:
        return rows[real].float()


@subject("straight_through")
class NoStraightThrough(Plain):
    """Returns the codes as they are."""

    def output(self, rows: Tensor, codes: Tensor) -> Tensor:
        return codes


@subject("commitment_gradient", "codebook_gradient")
class WeightOnTheWrongTerm(Learned):
    """Has the right loss value, with the two stop-gradients swapped."""

    def loss(self, rows: Tensor, codes: Tensor) -> Tensor:
        return 0.25 * (rows.detach() - codes).square().mean() + (rows - codes.detach()).square().mean()


@subject("codebook_gradient")
class TaskGradientReachesCodes(Learned):
    """Leaves the codes attached in the output."""

    def output(self, rows: Tensor, codes: Tensor) -> Tensor:
        return codes + (rows - rows.detach())


@subject("loss_scaling")
class CommitsInBackward(Plain):
    """Adds the commitment gradient in a hook."""

    def output(self, rows: Tensor, codes: Tensor) -> Tensor:
        values, pull = super().output(rows, codes), 0.5 * (rows - codes).detach() / rows.numel()
        if values.requires_grad:
            values.register_hook(lambda gradient: gradient + pull)
        return values

    def loss(self, rows: Tensor, codes: Tensor) -> Tensor:
        return torch.zeros(())
