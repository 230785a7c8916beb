def test_a_dataloader_is_silent_when_empty_and_repeats_draws_on_ranks_that_are_seeded_alike(verdicts):
    reports = verdicts("peers:dataloader")
    assert {name: {r.id: r.status for r in report if r.status != "pass"} for name, report in reports.items()} == {
        "seeded_per_rank": {"loader.rejects_empty": "fail", "loader.resumes": "not_applicable"},
        "seeded_alike_on_all_ranks": {
            "loader.rejects_empty": "fail",
            "loader.resumes": "not_applicable",
            "loader.distinct_randomness": "fail",
        },
        "default_collate": {"stack_collater.drops_none": "not_applicable", "stack_collater.all_none": "not_applicable"},
    }
    message = reports["seeded_alike_on_all_ranks"]["loader.distinct_randomness"].message
    assert "rank 0 in epoch 0 and the even batches of rank 1 in epoch 0" in message
