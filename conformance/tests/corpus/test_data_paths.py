import pytest

SEED_PLUS_EPOCH, BAD_RANK, BAD_FILE = "seed_epoch_distinct", "rejects_bad_rank", "names_bad_file"
EMPTY = "rejects_empty"
VERDICTS = {
    "accelerate": {
        "prepared_loader": set(),
        "stateful_loader": {"disjoint", "covers", "workers_agree", "workers_keep_order"},
    },
    "hifigan_style": {"vocoder_segments": {BAD_FILE}, "vocoder_batches": {"distinct_ranks", EMPTY}},
    "huggingface_datasets": {"stream": {BAD_FILE}, "split_stream": {"resumes", "equal_steps", EMPTY}},
    "ignite": {"running_average": set(), "average": {"failed_add_is_harmless"}},
    "lhotse_data": {"lhotse_dataset": {"memory_steady"}, "lhotse_pipeline": set()},
    "librosa_resampler": {"librosa_resample": {"length"}},
    "resampy": {"resampy_resample": set()},
    "speechbrain_samplers": {
        "reproducible_random_sampler": {SEED_PLUS_EPOCH, "fewer_items_than_ranks"},
        "reproducible_weighted_sampler": {SEED_PLUS_EPOCH},
        "dynamic_batch_sampler": set(),
    },
    "timm": {
        "ordered_distributed_sampler": {BAD_RANK},
        "repeat_aug_sampler": {BAD_RANK},
        "average_meter": {"releases_graph", "low_precision"},
        "average_meters": {"takes_tensors", "failed_add_is_harmless"},
    },
    "transformers_samplers": {"length_grouped_sampler": {SEED_PLUS_EPOCH, "fewer_items_than_ranks"}},
    "webdataset": {
        "shards": {BAD_FILE},
        "split_shards": {"equal_steps", "decorrelates", "reshards", EMPTY},
        "deterministic_shuffle": {"reshards", EMPTY},
    },
    "webdataset_loader": {"web_loader": {"decorrelates", "reshards"}},
}


@pytest.mark.parametrize("peer", VERDICTS)
def test_the_failures_are_those_of_the_findings(peer, verdicts):
    reports = verdicts(f"peers:{peer}", shrink=False, hints=False, timeout=60)
    assert all(sum(result.status == "pass" for result in report) >= 5 for report in reports.values())
    assert {
        name: {result.id.partition(".")[2] for result in report if result.status in ("fail", "error")}
        for name, report in reports.items()
    } == VERDICTS[peer]
