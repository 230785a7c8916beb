"""Laws that kinds share. A kind makes the observation, and the law judges it, raising ``Violation`` if it is broken.

A law that has seen too little raises ``Skipped``. The names in capitals hold a law's rule and harm, or its threshold.
"""

from audioref_conformance.laws.batches import (
    ignores_padding_amount as ignores_padding_amount,
    ignores_padding_values as ignores_padding_values,
    rows_independent as rows_independent,
    same_frames as same_frames,
    same_output as same_output,
)
from audioref_conformance.laws.draws import (
    DISTINCT_EPOCHS as DISTINCT_EPOCHS,
    DISTINCT_RANKS as DISTINCT_RANKS,
    DISTINCT_ROWS as DISTINCT_ROWS,
    DISTINCT_WORKERS as DISTINCT_WORKERS,
    DRAWS_IGNORE_PLACE as DRAWS_IGNORE_PLACE,
    FEWEST_DRAWS as FEWEST_DRAWS,
    FEWEST_OFFSETS as FEWEST_OFFSETS,
    distinct_draws as distinct_draws,
    distinct_rows as distinct_rows,
    draws_ignore_place as draws_ignore_place,
    epochs_draw_apart as epochs_draw_apart,
    for_each_source as for_each_source,
    offsets_reach_all as offsets_reach_all,
    ranks_draw_apart as ranks_draw_apart,
    workers_draw_apart as workers_draw_apart,
)
from audioref_conformance.laws.order import (
    CORRELATED_EPOCHS as CORRELATED_EPOCHS,
    DECORRELATES as DECORRELATES,
    ORDERED as ORDERED,
    RESHARDS as RESHARDS,
    RESHUFFLES as RESHUFFLES,
    STRONG_CORRELATION as STRONG_CORRELATION,
    correlation as correlation,
    decorrelates as decorrelates,
    epochs_decorrelate as epochs_decorrelate,
    epochs_reshard as epochs_reshard,
    epochs_reshuffle as epochs_reshuffle,
    is_finely_shuffled as is_finely_shuffled,
    is_one_shard as is_one_shard,
    ordered as ordered,
    reshards as reshards,
    reshuffles as reshuffles,
)
from audioref_conformance.laws.resuming import RESUMES as RESUMES, resumes as resumes, same_steps as same_steps
from audioref_conformance.laws.shares import (
    COVERS as COVERS,
    DISJOINT as DISJOINT,
    EQUAL_STEPS as EQUAL_STEPS,
    RANKS_DIFFER as RANKS_DIFFER,
    Tail as Tail,
    covers as covers,
    disjoint as disjoint,
    epochs_are_disjoint as epochs_are_disjoint,
    epochs_cover as epochs_cover,
    epochs_have_equal_steps as epochs_have_equal_steps,
    equal_steps as equal_steps,
    ranks_differ as ranks_differ,
    readers_differ as readers_differ,
    usual_tail as usual_tail,
)
from audioref_conformance.laws.state import (
    eval_is_pure as eval_is_pure,
    finite as finite,
    inputs_untouched as inputs_untouched,
    ranks_agree as ranks_agree,
)
