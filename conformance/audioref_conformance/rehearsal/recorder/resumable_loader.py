"""Shows audioref's own loader to the hooks on torch's. It plans its batches, and has an inner loader make them."""

from typing import Any

from audioref_conformance.rehearsal.patching import Function, after_import, around
from audioref_conformance.rehearsal.recorder.loaders import stands_for


@after_import("audioref.loading.resumable")
def _watch(module: Any) -> None:
    @around(module.ResumableLoader, "_new_maker")
    def new_maker(real: Function, loader: Any) -> Any:
        stands_for(maker := real(loader), loader)
        return maker

    @around(module.ResumableLoader, "_begin")
    def begin(real: Function, loader: Any) -> Any:
        place, total, made = real(loader)
        if isinstance(made, map):  # Without workers it does without the inner loader, whose batches are the same.
            made = loader._made_by_torch(loader._orders()[place.consumed :], loader._stream())
        return place, total, made
