"""`--compress` in real DDP, in each way that a script may use it."""

import paceline
import pytest
from exchange_support import ERROR_RANGES, ROUNDING, assert_compressed, launch
from support import TORCHRUN

pytestmark = pytest.mark.needs_torch

COMPRESSED = [
    "plain",
    "bucket_view",
    "static_graph",
    "no_sync",
    "unused_parameters",
    "several_modules",
    "frozen_at_first",
    "looked_at_by_one_rank",
    "resumed",
    "random_stream",
    "own_buckets",
]
OTHERS = ["overflow", "join", "join_by_active", "sparse", "own_hook", "own_hook_late", "own_group", "float64"]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(([1, 1], 4), marks=pytest.mark.any_stack, id="two hosts"),
        pytest.param(([1, 1], 1), marks=pytest.mark.any_stack, id="two hosts at 1 bit"),
        pytest.param(([1, 1, 1, 1], 2), id="four hosts at 2 bits"),
        pytest.param(([2, 1], 8), marks=pytest.mark.extended, id="uneven hosts"),
        pytest.param(([2, 2], 16), id="two by two"),
        pytest.param(([1, 2, 1], 4), marks=pytest.mark.any_stack, id="three uneven hosts"),
    ],
)
def job(request, tmp_path_factory):
    ranks_by_host, bits = request.param
    outcome = launch(tmp_path_factory.mktemp("job"), ranks_by_host, f"--compress {bits}", COMPRESSED + OTHERS)
    outcome.bits, outcome.ranks = bits, sum(ranks_by_host)
    return outcome


@pytest.mark.parametrize("scenario", COMPRESSED)
def test_it_is_compressed_and_the_replicas_stay_identical(job, scenario):
    assert_compressed(job.agreed(scenario, job.ranks), job.bits)


def test_the_random_stream_is_untouched(job):
    assert all(line["is_untouched"] for line in job.results["random_stream"])


def test_an_overflow_skips_that_one_step_on_every_rank(job):
    job.agreed("overflow", job.ranks)
    assert all(line["skipped"] == [3] and line["is_finite"] for line in job.results["overflow"])


@pytest.mark.parametrize("scenario", ["join", "join_by_active"])
def test_join_divides_as_ddp_does(job, scenario):
    job.agreed(scenario, job.ranks)
    assert max(line["error"] for line in job.results[scenario]) < (
        min(0.3, ERROR_RANGES[job.bits][1]) if job.bits > 2 else 0.9
    )


def test_buckets_shrink_unless_the_script_has_set_them(job):
    assert (job.agreed("plain")["bucket_mb"], job.agreed("own_buckets")["bucket_mb"]) == (1, 25)
    assert all("DDP has 1 MB buckets instead of 25" in stderr for stderr in job.stderr)
    assert "keeps the 25 MB buckets that the script set" in job.stderr[0]


def test_a_hook_of_the_scripts_own_wins(job):
    early, late = job.agreed("own_hook"), job.agreed("own_hook_late")
    assert (early["calls"], late["calls"], early["bucket_mb"]) == (8, 8, 25)
    assert max(early["error"], late["error"]) < ROUNDING
    assert "since it has a comm hook of its own" in job.stderr[0]


def test_what_cannot_be_compressed_stays_exact(job):
    job.agreed("sparse", job.ranks)
    assert max(job.agreed("own_group")["error"], job.agreed("float64")["error"]) < ROUNDING
    assert "since it has sparse gradients" in job.stderr[0]
    assert "a process group of its own is left as it is" in job.stderr[0]


def test_halves_at_1_bit_from_a_script(tmp_path):
    outcome = launch(tmp_path, [1, 2, 1], None, ["bfloat16", "float16"], JOB_ATTACH=1)
    for scenario in ("bfloat16", "float16"):
        assert ERROR_RANGES[1][0] < outcome.agreed(scenario, 4)["error"] < ERROR_RANGES[1][1]


def test_halves_a_compiled_model_and_a_second_group(tmp_path):
    scenarios = ["bfloat16", "float16", "compiled", "new_group_of_all"]
    outcome = launch(tmp_path, [1, 1], "--compress 4", scenarios, TORCHRUN, JOB_STORE=tmp_path / "store")
    assert_compressed(outcome.agreed("compiled"), 4)
    assert_compressed(outcome.agreed("new_group_of_all"), 4)
    for scenario in ("bfloat16", "float16"):
        line = outcome.agreed(scenario)
        assert ERROR_RANGES[4][0] < line["error"] < ERROR_RANGES[4][1]
        assert line["small_error"] < 0.01


@pytest.mark.any_stack
def test_attach_does_the_same_from_a_script(tmp_path):
    outcome = launch(tmp_path, [1, 1], None, ["plain", "several_modules", "own_hook", "own_buckets"], JOB_ATTACH=8)
    assert_compressed(outcome.agreed("plain"), 8)
    assert_compressed(outcome.agreed("several_modules"), 8)
    assert outcome.agreed("own_hook")["error"] < ROUNDING


def test_attach_overrules_the_commands_option(tmp_path):
    assert_compressed(launch(tmp_path, [1, 1], "--compress 4", ["plain"], JOB_ATTACH=16).agreed("plain"), 16)


def test_attach_refuses_what_it_cannot_take():
    with pytest.raises(ValueError, match="compress cannot be 3"):
        paceline.attach(None, compress=3)
    with pytest.raises(TypeError, match="not a str"):
        paceline.attach("model")
