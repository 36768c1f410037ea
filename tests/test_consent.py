"""A job changes only if all ranks agree, however late or different one is, and its script notices nothing else."""

import pytest
from exchange_support import ROUNDING, assert_compressed, launch
from support import WARM_TORCHRUN

pytestmark = pytest.mark.needs_torch

HOOKS = [
    "hook_on_one_rank",
    "hook_on_one_rank_with_fixed_buckets",
    "hook_on_one_rank_without_init_sync",
    "hook_on_all_with_fixed_buckets",
]
LATE = ["late_without_init_sync", "late_for_the_vote", "built_in_another_order"]
NOTICING = ["copied", "graphs", "traces_of_paceline"]


def run(folders, *arguments, **options):
    return launch(folders.mktemp("job"), *arguments, job="consent_job.py", **options)


def assert_exact(line):
    assert max(line["first_error"], line["error"]) < ROUNDING


@pytest.fixture(scope="module")
def compressed(tmp_path_factory):
    scenarios = [*LATE, *HOOKS, "hook_on_a_late_rank", "one_rank_cannot_prepare", "groups_of_their_own"]
    return run(tmp_path_factory, [1, 2], "--compress 8", scenarios)


def test_without_init_sync_a_late_rank_compresses_from_the_second_step(compressed):
    line = compressed.agreed("late_without_init_sync", 3)
    assert line["first_error"] < ROUNDING
    assert_compressed(line, 8)
    assert [stderr.count("paceline: DDP keeps its buckets and made its") for stderr in compressed.stderr] == [1, 1]


def test_a_rank_that_misses_the_vote_leaves_the_module_exact(compressed):
    assert_exact(compressed.agreed("late_for_the_vote", 3))
    assert all("stays as it was, since a rank did not answer in 10 s" in stderr for stderr in compressed.stderr)


def test_modules_are_matched_by_their_exchanges(compressed):
    assert_compressed(compressed.agreed("built_in_another_order", 3), 8)


@pytest.mark.parametrize("scenario", HOOKS)
def test_a_hook_on_any_rank_keeps_all_exact(compressed, scenario):
    line = compressed.agreed(scenario, 3)
    assert_exact(line)
    assert line["calls"].count(True) == 8


def test_buckets_that_each_rank_sizes_alone_go_back_on_all_ranks_or_on_none(compressed):
    assert [line["bucket_mb"] for line in compressed.results["hook_on_all_with_fixed_buckets"]] == [25] * 3
    assert [line["bucket_mb"] for line in compressed.results["hook_on_one_rank_with_fixed_buckets"]] == [1] * 3


def test_a_hook_that_comes_after_the_others_began_runs_from_the_second_step(compressed):
    assert compressed.agreed("hook_on_a_late_rank", 3)["error"] < ROUNDING
    assert max(line["calls"].count(True) for line in compressed.results["hook_on_a_late_rank"]) == 7


def test_a_failure_on_one_rank_keeps_the_buckets_of_all(compressed):
    assert_compressed(compressed.agreed("one_rank_cannot_prepare", 3), 8)
    assert [line["bucket_mb"] for line in compressed.results["one_rank_cannot_prepare"]] == [25] * 3
    assert "since rank 2 could not prepare smaller ones: MemoryError" in compressed.stderr[0]


def test_a_module_keeps_to_its_group_and_later_modules_are_compressed(compressed):
    assert max(line["group_error"] for line in compressed.results["groups_of_their_own"]) < ROUNDING
    assert_compressed(compressed.agreed("groups_of_their_own", 3), 8)


@pytest.fixture(scope="module")
def attached(tmp_path_factory):
    scenarios = ["attach_with_other_bits", "attach_late", "attach_in_time", "attach_to_a_subclass"]
    return run(tmp_path_factory, [2, 1], None, [*scenarios, "attach_on_one_rank"])


def test_attach_on_a_late_rank_compresses_from_the_second_step(attached):
    line = attached.agreed("attach_late", 3)
    assert line["first_error"] < ROUNDING
    assert_compressed(line, 8)


@pytest.mark.parametrize("scenario", ["attach_in_time", "attach_to_a_subclass"])
def test_a_later_attach_takes_effect_at_once(attached, scenario):
    line = attached.agreed(scenario, 3)
    assert line["first_error"] > ROUNDING and line["bucket_mb"] == 1


@pytest.mark.parametrize(
    ("scenario", "reason"),
    [("attach_with_other_bits", "but rank 2 has --compress 4"), ("attach_on_one_rank", "ranks 0, 2 did not answer")],
)
def test_attach_changes_nothing_unless_all_ranks_ask_the_same(attached, scenario, reason):
    assert_exact(attached.agreed(scenario, 3))
    assert attached.stderr[0].count(reason) == 1


def test_attach_is_not_misled_by_keys_from_before_a_restart(tmp_path_factory):
    torchrun = (*WARM_TORCHRUN, "--max_restarts=3")
    outcome = run(tmp_path_factory, [2], None, ["restarted"], torchrun)
    assert outcome.agreed("restarted once", 2)["first_error"] > ROUNDING
    assert_compressed(outcome.agreed("restarted", 2), 8)


@pytest.fixture(scope="module")
def beside_stock(tmp_path_factory):
    scenarios = ["late_without_init_sync", *NOTICING]
    return {options: run(tmp_path_factory, [1, 1], options, scenarios) for options in (None, "--fix", "--compress 8")}


def test_fix_times_the_link_only_once_a_late_rank_has_agreed(beside_stock):
    alone, fixed = (beside_stock[options].agreed("late_without_init_sync") for options in (None, "--fix"))
    assert fixed["digest"] == alone["digest"]


def test_without_init_sync_a_host_without_paceline_leaves_the_job_as_it_is(beside_stock, tmp_path_factory):
    outcome = run(tmp_path_factory, [1, 1], [None, "--compress 8"], ["late_without_init_sync"])
    alone = beside_stock[None].agreed("late_without_init_sync")
    assert outcome.agreed("late_without_init_sync")["digest"] == alone["digest"]
    assert outcome.stderr[1].count("paceline: Nothing is changed, since rank 0 did not answer") == 1


@pytest.mark.parametrize("options", ["--fix", "--compress 8"])
class TestTheScriptNoticesNothing:
    def test_copies_train_and_name_nothing_of_paceline(self, beside_stock, options):
        line = beside_stock[options].agreed("copied")
        assert line["copies"] == [line["digest"]] * 2
        assert line["error"] < ROUNDING
        assert line["names"] == beside_stock[None].agreed("copied")["names"]

    def test_it_compiles_to_as_many_graphs(self, beside_stock, options):
        assert beside_stock[options].results["graphs"] == beside_stock[None].results["graphs"]

    def test_none_of_its_code_runs_and_no_random_stream_moves(self, beside_stock, options):
        line, alone = (beside_stock[each].results["traces_of_paceline"][0] for each in (options, None))
        assert (line["calls"], line["draws"]) == (alone["calls"], alone["draws"])
