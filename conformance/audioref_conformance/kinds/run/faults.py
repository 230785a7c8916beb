"""The faults of ``script.py``. Each adapter gives the word that switches its fault on."""

from audioref_conformance.kinds.run.contract import KIND


def _fault(name: str, description: str, *catches: str) -> None:
    def word() -> str:
        return name

    word.__name__, word.__doc__ = name, description
    KIND.fault(*catches)(word)


_fault("one_rank_waits", "Only rank 0 calls the barrier after saving.", "finishes")
_fault("weight_becomes_nan", "A bias is divided by zero.", "finite")
_fault("wrapper_bypassed", "The loop calls `model.module`, so no gradient is averaged.", "ranks_agree")
_fault("buffer_on_each_rank", "A running mean is updated from each rank's own batch.", "buffers_agree")
_fault("every_rank_saves", "All ranks write one checkpoint file.", "one_writer")
_fault(
    "critic_in_no_optimizer",
    "The loss uses one critic, and the optimiser holds another.",
    "optimizers_are_live",
    "parameters_train",
)
_fault("never_cleared", "Nothing calls `zero_grad`.", "gradients_cleared")
_fault("critic_not_cleared", "The critic steps with the gradient that the codec's loss left.", "gradients_cleared")
_fault("clips_scaled", "Gradients are clipped without `unscale_`.", "clips_unscaled")
_fault("schedule_idle", "The scheduler is built and saved, and never stepped.", "schedules_advance")
_fault("validation_trains", "Validation runs in training mode.", "modes")
_fault("left_in_evaluation", "Nothing calls `train()` after validation.", "modes")
_fault("one_shard", "Every rank's sampler is given rank 0.", "disjoint", "covers")
_fault("uneven_ranks", "The ranks have different batch sizes.", "equal_steps")
_fault("order_frozen", "Nothing calls `set_epoch`.", "reshuffles")
_fault("ranks_seeded_alike", "All ranks have one seed.", "distinct_ranks")
_fault(
    "generator_made_once",
    "The dataset draws from a generator that it made in `__init__`, which each worker copies.",
    "distinct_workers",
    "distinct_epochs",
)
_fault("critic_not_restored", "The critic is saved, and not loaded.", "resumes_weights")
_fault("average_not_restored", "The average of the weights is saved, and not loaded.", "resumes_weights")
_fault("optimizer_not_restored", "An optimiser is saved, and not loaded.", "resumes_optimizers")
_fault("scaler_not_restored", "The `GradScaler` is saved, and not loaded.", "resumes_optimizers")
_fault("schedule_not_restored", "A resumed run begins its warm-up again.", "resumes_schedule")
_fault("epoch_repeated", "A resumed run takes up the epoch that it had finished.", "resumes_data")
_fault("graphs_kept", "Each loss is kept for the log, with its graph.", "memory_steady")
_fault("commitment_dropped", "The commitment loss is returned, and left out of the total.", "losses_reach_weights")
_fault("commitment_detached", "The commitment loss is computed from detached codes.", "losses_reach_weights")
_fault("mean_on_each_rank", "Each rank divides by its own count of real samples.", "items_weigh_alike")
_fault("codebook_moves_twice", "The codec is run twice on each batch.", "once_per_update")
_fault("average_moves_twice", "The average also moves after the critic's step.", "once_per_update")
_fault("norm_sees_batch", "A batch norm keeps no running statistics.", "rows_independent")
_fault("norm_sees_padding", "A group norm takes its statistics over the padding too.", "ignores_padding")
_fault("divides_by_level", "The loss is divided by each item's level.", "survives_silence")
_fault("rates_mixed", "Nothing resamples the recordings that have another rate.", "right_rate")
_fault("splits_overlap", "The validation set holds training files.", "splits_disjoint")
