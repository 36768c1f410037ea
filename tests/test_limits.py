"""Goes past each limit of docs/limits.md, under a cap on memory and on processor time."""

import gzip
import json
import pickle

import pytest
from support import capped, paceline

TRACE_START = '{"schemaVersion": 1, "traceEvents": ['
PROBE_START = "paceline-probe\tversion=1\thosts=1000000\n"
WATCH_START = "paceline-watch\tversion=1\tlaunch=a\thost=a\nstall\tidle_seconds=9\n"
RECORDING_START = "paceline-recording\tversion=1\tprocess=a\n"


def lines(count, template):
    return "".join(template.replace("#", str(number)) + "\n" for number in range(count))


def events(count, name, thread):
    event = f'{{"ph": "X", "cat": "cpu_op", "name": "{name}", "pid": 1, "tid": {thread}, "ts": #, "dur": 1}},'
    return lines(count, event)


def trace(count, name, thread):
    return TRACE_START + events(count, name, thread) + "{}]}"


def dump(**fields):
    return pickle.dumps({"version": "2.10", "pg_config": {}, "pg_status": {}, "entries": [], **fields}, 2)


def all_links(hosts):
    each = "address\thost=h#\tinterface=e\taddress=10.0.0.#\nhost\thost=h#\tindex=#"
    links = (lines(hosts, f"link\thost=h{one}\tto=h#\tmbit=1#\nreach\thost=h{one}\tto=h#") for one in range(hosts))
    return PROBE_START + lines(hosts, each) * 2 + "".join(links)


INPUTS = {
    "line": lambda: "step=1 time=0.5s " * 6_000_000,
    "runs": lambda: lines(20_000, "torchrun --nproc-per-node 2 train#.py\nstep=1 time=0.5s\nstep=2 time=0.5s"),
    "facts": lambda: lines(300_000, "node#:#:1 [0] NCCL INFO comm 0x1 rank # nranks 300000 cudaDev 0 - Init COMPLETE"),
    "series": lambda: lines(50_000, "[rank#]: step=1 time=0.5s\n[rank#]: step=2 time=0.5s"),
    "steps": lambda: lines(2_000_000, "step=# time=0.5s"),
    "table-rows": lambda: "GPUs,time per epoch\n" + lines(100_000, "1#,27:56"),
    "profile-rows": lambda: (
        "Name  Self CPU %  Self CPU  CPU total  # of Calls\n" + lines(100_000, "op#  1%  1ms  1ms  1")
    ),
    "command": lambda: lines(200, "export A=$A$A$A.") + "torchrun \\\n" + lines(200_000, "  --flag# $A \\"),
    "json-depth": lambda: '{"step": 1, "time": ' + "[" * 500_000 + "\nstep=2 time=0.5s\n",
    "iperf-json": lambda: '{\n\t"start":\t{\n\t\t"connected":\t[{\n' + lines(2_000_000, '\t\t\t"socket#":\t5,'),
    "recorded-steps": lambda: RECORDING_START + lines(1_000_000, "step\tindex=#\twall_ms=5"),
    "probed-hosts": lambda: all_links(400),
    "probed-addresses": lambda: (
        PROBE_START + "host\thost=h\n" + lines(200_000, "address\thost=h\tinterface=e#\taddress=#")
    ),
    "watched-ranks": lambda: (
        WATCH_START
        + lines(3000, "rank\trank=#\tsize=999999999\ncall\tname=a\tgroup=0\tbefore=#\tstate=in\torder=1")
        + "complete\ndeclared\n"
    ),
    "trace-threads": lambda: trace(150_000, "op", "#"),
    "trace-names": lambda: trace(80_000, "#" + "n" * 5000, 1),
    "trace-event": lambda: trace(1, "n" * 40_000_000, 1),
    "trace-expansion": lambda: gzip.compress(TRACE_START.encode()) + gzip.compress(b"{}," * 4_000_000) * 100,
    "trace-memory": lambda: gzip.compress(TRACE_START.encode()) + gzip.compress(events(50_000, "op", 1).encode()) * 600,
    "dump-values": lambda: dump(entries=[None] * 12_000_000),
    "dump-groups": lambda: dump(pg_config={str(name): {"ranks": str(list(range(1000)))} for name in range(6000)}),
}
HEAVY = {"trace-names", "trace-expansion", "trace-memory"}


@pytest.mark.parametrize("limit", [pytest.param(name, marks=[pytest.mark.heavy] * (name in HEAVY)) for name in INPUTS])
def test_past_a_limit_there_is_a_report_or_a_reason(limit, tmp_path):
    content = INPUTS[limit]()
    file = tmp_path / "rank_0"
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    done = paceline("diagnose", file, "--json", "--redact", "--html", tmp_path / "page.html", **capped())
    file.unlink()
    assert json.loads(done.stdout)["verdict"] if done.returncode == 0 else done.returncode == 2
    assert done.returncode == 0 or b"path-1: " in done.stderr
