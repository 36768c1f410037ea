"""Traces and dumps that are damaged, saved in other ways, or hostile; and hangs that take many ranks to show."""

import gzip
import json
import os
import pickle
import random

import pytest
from support import ROOT, blamed, capped, paceline, report_of
from trace_builder import GpuTrace, plain_step

STEPS = 2000  # Enough for several of the reader's windows.
TRACE = GpuTrace().steps(plain_step, STEPS)
TEXT = TRACE.text(indent=1)


def read(folder, data):
    (folder / "t.json").write_bytes(data.encode() if isinstance(data, str) else data)
    report = report_of("diagnose", folder / "t.json")
    return report["runs"][0]["ranks"][0], report["inputs"][0]["warning"]


def refusal(folder, data, name="t.json"):
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    done = paceline("diagnose", folder / name, **capped())
    assert done.returncode == 2 and name in done.stderr.decode()
    return done.stderr.decode()


@pytest.mark.parametrize(
    "save",
    [
        lambda: TRACE.text(separators=(",", ":")),
        lambda: TRACE.text(sort_keys=True),
        lambda: TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda: TEXT.encode("utf-16"),
        lambda: gzip.compress(TEXT.encode()),
        lambda: json.dumps(TRACE.events),
        lambda: json.dumps({"traceEvents": TRACE.events, "deviceProperties": [{"name": "a"}, {"name": "b"}]}),
        lambda: TEXT.replace('"correlation"', '"list": [{"a": "}, {"}, {"b": 1}], "correlation"'),
        lambda: TEXT.replace('"correlation"', '"occupancy": N/A, "correlation"'),
    ],
)
def test_however_it_was_saved(save, tmp_path):
    assert read(tmp_path, save()) == read(tmp_path, TEXT)


def test_from_standard_input(tmp_path):
    (rank,) = report_of("diagnose", "-", input=gzip.compress(TEXT.encode()))["runs"][0]["ranks"]
    assert rank["gpu"] == read(tmp_path, TEXT)[0]["gpu"]


@pytest.mark.parametrize("pack", [str.encode, lambda text: gzip.compress(text.encode())])
def test_a_cut_trace_gives_what_precedes_the_cut(pack, tmp_path):
    data = pack(TEXT)
    rank, warning = read(tmp_path, data[: len(data) // 2])
    assert "cut off" in warning and "damaged" not in warning
    assert len(rank["trace"]["steps"]) == pytest.approx(STEPS / 2, rel=0.1)


@pytest.mark.parametrize("name", [b'a "quoted" name', b'one " quote', b"ends in \\", b"tab\there", b"caf\xe9"])
@pytest.mark.parametrize("indent", [None, 1])
def test_invalid_json_costs_only_the_damaged_events(name, indent, tmp_path):
    rank, warning = read(tmp_path, TRACE.text(indent=indent).encode().replace(b"aten::mm", name))
    assert warning == f"{STEPS} damaged events had to be left out"
    assert rank["gpu"] == read(tmp_path, TEXT)[0]["gpu"]


@pytest.mark.parametrize("name", ["torch-1.10.json.gz", "torch-2.13.json.gz"])
def test_a_whole_trace_that_ends_in_an_instant_event_gets_no_warning(name):
    assert report_of("diagnose", ROOT / "tests" / "traces" / name)["inputs"][0]["warning"] is None


def test_a_damaged_last_event_is_no_cut(tmp_path):
    assert read(tmp_path, TEXT.replace(f"#{STEPS}", '"'))[1] == "1 damaged event had to be left out"


def test_random_damage_never_crashes(tmp_path):
    generator = random.Random(1)
    dump = dump_of([pending("0", 5)], {"0": [0, 1]})
    samples = (GpuTrace().steps(plain_step).text().encode(), pickle.dumps(dump, 2), json.dumps(dump).encode())
    for index in range(300):
        data = bytearray(samples[index % 3])
        for _ in range(generator.randint(1, 6)):
            place = generator.randrange(len(data))
            data[place : place + generator.randint(0, 3)] = generator.choice(
                [b"", b"{", b"]", b'"', b"-", b"9" * 19, b"e400", bytes([generator.randrange(256)])]
            )
        (tmp_path / f"log_{index}").write_bytes(data)
    assert len(report_of("diagnose", *tmp_path.iterdir())["inputs"]) == 300


def test_limits_are_stated(tmp_path):
    start = '{"traceEvents": [{"ph": "X", "args": '
    assert "deeper than 64" in refusal(tmp_path, start + "[" * 100_000)
    assert "no whole event" in refusal(tmp_path, gzip.compress((start + '"' + "x" * 60_000_000).encode(), 1))
    megabyte = gzip.compress(b'{"ph": "i", "name": "' + b"x" * 1000_000 + b'"},')
    assert "unpacks to over" in refusal(tmp_path, gzip.compress(b'{"traceEvents": [') + megabyte * 1000)
    assert "no events of PyTorch's profiler" in refusal(tmp_path, '{"traceEvents": []}')


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_with_code_is_refused_and_not_run(protocol, tmp_path):
    data = pickle.dumps({"entries": [MakesFolder(tmp_path / "made")]}, protocol)
    assert "more than plain data" in refusal(tmp_path, data, "dump_0")
    assert not (tmp_path / "made").exists()


def test_a_pickle_that_nests_in_itself_is_harmless(tmp_path):
    circle, wide = [], []
    circle.append(circle)
    for _ in range(60):
        wide = [wide, wide]
    (tmp_path / "dump_0").write_bytes(pickle.dumps({"entries": [{"frames": circle, "input_sizes": wide}] * 9999}, 2))
    assert report_of("diagnose", tmp_path)["inputs"][0]["formats"] == ["flight-recorder"]


def test_a_dump_that_is_cut_or_has_no_rank_is_named(tmp_path):
    data = pickle.dumps(dump_of([pending("0", 5)], {"0": [0, 1]}), 2)
    assert "cut off" in refusal(tmp_path, data[:-9], "dump_0")
    assert "does not end in its rank" in refusal(tmp_path, data, "dump")


def pending(group, sequence, operation="all_reduce", size=8, state="scheduled"):
    entry = {"process_group": (group, "undefined"), "collective_seq_id": sequence, "state": state}
    sizes = {"input_sizes": [[size]], "input_dtypes": ["Float"]}
    return {**entry, **sizes, "profiling_name": f"nccl:{operation}", "retired": state == "completed"}


def done(group, sequence):
    return pending(group, sequence, state="completed")


def dump_of(entries, groups):
    config = {name: {"desc": "default_pg" * (name == "0"), "ranks": str(ranks)} for name, ranks in groups.items()}
    return {"version": "2.10", "pg_config": config, "entries": entries}


GROUPS = {"0": [0, 1, 2, 3], "1": [0, 1], "2": [2, 3], "3": [1, 3]}
AT_FIVE = [pending("0", 5)]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        # Rank 1 has not come to the group of all, but only because it waits for rank 3 to send.
        ([AT_FIVE, [pending("3", 0, "recv 0<-1")], AT_FIVE, []], [("stuck-rank", [3])]),
        ([[done("0", 5), pending("0", 6)]] * 3 + [AT_FIVE], [("stuck-rank", [3])]),
        ([AT_FIVE, [pending("0", 5, size=9)], AT_FIVE, AT_FIVE], [("collective-mismatch", [1])]),
        ([[pending("1", 2)], AT_FIVE, AT_FIVE, AT_FIVE], [("collective-mismatch", [])]),
        ([[pending("0", 5, "all_to_all", size)] for size in range(4)], []),
        ([AT_FIVE] * 4, []),
        ([AT_FIVE], []),
    ],
    ids=["through a receive", "stalled GPU", "sizes", "circle", "sizes may differ", "all have come", "one dump"],
)
def test_waits_are_followed_to_their_roots(entries, expected, tmp_path):
    for rank, own in enumerate(entries):
        groups = {name: ranks for name, ranks in GROUPS.items() if rank in ranks}
        (tmp_path / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps(dump_of(own, groups), 2))
    report = report_of("diagnose", tmp_path)
    assert [(finding["id"], finding["ranks"]) for finding in blamed(report)] == expected
    assert report["verdict"] == "problem" if expected else report["next_steps"]


@pytest.mark.parametrize(("others_count", "roots"), [(5, [0]), (4, [1, 2, 3])])
def test_dumps_of_pending_entries_alone_are_read_with_their_counts(others_count, roots, tmp_path):
    for rank in range(4):
        status = {"0": {"last_enqueued_collective": others_count if rank else 5}}
        dump = {**dump_of([] if rank else AT_FIVE, {"0": GROUPS["0"]}), "pg_status": status}
        (tmp_path / f"dump_{rank}").write_bytes(pickle.dumps(dump, 2))
    assert blamed(report_of("diagnose", tmp_path))[0]["ranks"] == roots


def test_names_match_between_torch_1_and_2():
    samples = ROOT / "tests" / "traces"
    work = report_of("compare", samples / "torch-1.10.json.gz", samples / "torch-2.13.json.gz")["comparisons"][0]
    calls = {change["name"]: (change["baseline_calls"], change["other_calls"]) for change in work["changes"]["work"]}
    for name in ("aten::convolution", "aten::convolution_backward", "ConvolutionBackward", "BatchNormBackward"):
        assert calls[name] == (2, 2), name
    assert calls["aten::batch_norm"] == (2, 2) and calls["AddmmBackward"] == (1, 1)
