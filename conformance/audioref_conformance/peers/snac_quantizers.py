"""SNAC's quantisers with all stages at one frame rate. As published they have no loss, so their codes never learn."""

from typing import Any

from snac.vq import ResidualVectorQuantize, VectorQuantize

import audioref_conformance as ac


@ac.quantizer(layout="BDT", update="frozen", metric="cosine", commitment=0.0)
def one_stage(dim: int, size: int, data_init: bool, revival: bool) -> dict[str, Any]:
    module = VectorQuantize(dim, size, codebook_dim=4)
    projections = {"project_in": module.in_proj, "project_out": module.out_proj}
    return {"module": module, "codebook": lambda: module.codebook.weight, **projections}


@ac.residual_quantizer(layout="BDT", metric="cosine", loss_free=True)
def stack(dim: int, size: int, stages: int, dropout: bool) -> dict[str, Any]:
    module = ResidualVectorQuantize(dim, size, codebook_dim=4, vq_strides=[1] * stages)
    return {
        "module": module,
        "codebooks": lambda: [stage.codebook.weight for stage in module.quantizers],
        "decode": module.from_codes,
        "project_in": lambda stage, x: module.quantizers[stage].in_proj(x),
        "project_out": lambda stage, codes: module.quantizers[stage].out_proj(codes),
    }
