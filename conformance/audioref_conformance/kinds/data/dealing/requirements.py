"""What samplers, batch samplers, loaders and pipelines must all do."""

from audioref_conformance import laws
from audioref_conformance.kinds.data.dealing.driver import Dealer
from audioref_conformance.kinds.data.dealing.resuming import expect_resumption
from audioref_conformance.kinds.data.shared_requirements import SharedRequirements

DEALING: SharedRequirements[Dealer] = SharedRequirements()


@DEALING.must()
@laws.DISJOINT
def disjoint(dealer: Dealer) -> None:
    dealer.need_each_once()
    dealer.judge_each(lambda trace: laws.epochs_are_disjoint(*dealer.with_tail(trace, padded=True)), dealer.traces())


@DEALING.must()
@laws.COVERS
def covers(dealer: Dealer) -> None:
    dealer.need_each_once()
    dealer.judge_each(lambda trace: laws.epochs_cover(*dealer.with_tail(trace, padded=False)), dealer.traces())


@DEALING.must(applies={"tail": ["pad", "drop"], "sharded": [True]})
@laws.EQUAL_STEPS
def equal_steps(dealer: Dealer) -> None:
    dealer.judge_each(laws.epochs_have_equal_steps, dealer.sharded_traces())


@DEALING.must()
@laws.RANKS_DIFFER
def ranks_differ(dealer: Dealer) -> None:
    dealer.judge_each(laws.readers_differ, dealer.repeating_traces())


@DEALING.must()
@laws.RESHUFFLES
def reshuffles(dealer: Dealer) -> None:
    for setup in dealer.shuffled_setups():
        dealer.judge_over_epochs(laws.epochs_reshuffle, setup)


@DEALING.should()
@laws.RESHARDS
def reshards(dealer: Dealer) -> None:
    dealer.judge_new_orders(laws.epochs_reshard, dealer.sharded_setup())


@DEALING.must()
@laws.RESUMES
def resumes(dealer: Dealer) -> None:
    for interruptions in dealer.interruptions():
        expect_resumption(dealer.trial, interruptions)
