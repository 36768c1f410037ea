"""The exchange as NCCL runs it, on gloo: one communicator, and one sequence of collectives on all ranks."""

import json
from collections import Counter, defaultdict

import pytest
from exchange_support import ROUNDING, Outcome, assert_compressed
from support import BINARY, JOBS, WARM_TORCHRUN, succeed

pytestmark = pytest.mark.needs_torch

# Each rank's host: two even hosts, three that take ranks in turn, two uneven ones, and three uneven ones.
LAYOUTS = ["000111", "012012", "011011", "011222"]
RANKS = 6


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("order")
    cases = [*(f"chained:{hosts}" for hosts in LAYOUTS), "gloo:011222"]
    recorder = (BINARY, "run", "--out", folder / "out", "--compress", 8, "--")
    succeed(
        *recorder, *WARM_TORCHRUN, "--standalone", f"--nproc_per_node={RANKS}", JOBS / "order_job.py", folder, *cases
    )
    results = defaultdict(list)
    for line in (json.loads(text) for path in sorted(folder.glob("*.json")) for text in path.read_text().splitlines()):
        results[line["scenario"]].append(line)
    return Outcome(results, [])


@pytest.mark.parametrize("form", ["encoded", "exact"])
@pytest.mark.parametrize("hosts", LAYOUTS)
def test_every_rank_issues_one_sequence_on_the_jobs_group_from_one_thread(job, hosts, form):
    lines = job.results[f"chained:{hosts} {form}"]
    sequence = lines[0]["sequence"]
    assert [(line["sequence"], line["threads"]) for line in lines] == [(sequence, 1)] * RANKS
    assert {group for group, _, _ in sequence} == {"0"}
    assert {"gloo:all_to_all", "gloo:all_reduce"} <= {name for _, name, _ in sequence}


def test_the_record_would_show_another_group(job):
    lines = job.results["gloo:011222 encoded"]
    assert all(len({group for group, _, _ in line["sequence"]}) > 1 for line in lines)


@pytest.mark.parametrize("hosts", LAYOUTS)
def test_the_gradients_are_right_and_the_replicas_identical(job, hosts):
    assert_compressed(job.agreed(f"chained:{hosts} encoded", RANKS), 8)
    assert job.agreed(f"chained:{hosts} exact", RANKS)["error"] < ROUNDING


@pytest.mark.parametrize(("form", "value_bytes"), [("encoded", 1 + 2 / 64), ("exact", 8)])
@pytest.mark.parametrize("hosts", LAYOUTS)
def test_a_host_sends_what_one_rank_of_a_ring_of_hosts_would(job, hosts, form, value_bytes):
    sent = Counter()
    for line in job.results[f"chained:{hosts} {form}"]:
        sent[line["host"]] += line["crossing_bytes"]
    ring = 2 * (len(sent) - 1) / len(sent) * line["values"] * value_bytes
    assert list(sent.values()) == pytest.approx([ring] * len(set(hosts)), rel=0.02)
