def test_a_dataloader_is_silent_when_empty_and_repeats_draws_on_ranks_that_are_seeded_alike(verdicts):
    reports = verdicts("peers:dataloader")
    assert {name: {r.id for r in report if r.status in ("fail", "error")} for name, report in reports.items()} == {
        "seeded_per_rank": {"loader.rejects_empty"},
        "seeded_alike_on_all_ranks": {"loader.rejects_empty", "loader.distinct_ranks"},
        "default_collate": set(),
    }
    assert reports["seeded_per_rank"]["loader.distinct_ranks"].status == "pass"
    message = reports["seeded_alike_on_all_ranks"]["loader.distinct_ranks"].message
    assert "rank 0 in epoch 0 and worker 0 of rank 1 in epoch 0" in message
