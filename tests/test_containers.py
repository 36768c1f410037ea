"""Archives, journals, notebooks and Nsight's export read like what they hold, whole or cut."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import random
import sqlite3
import tarfile
import zipfile
import zlib

import pytest
from nsight_builder import SECRET, write_export
from support import CASES, ROOT, blamed, blamed_ids, capped, paceline, report_of

LOG = (CASES / "logs" / "case-31" / "input" / "train.log").read_bytes()
TRACE = min((ROOT / "tests" / "traces").iterdir())


def zstd(data):
    """A frame of raw blocks, since Python has no zstd."""
    blocks = [data[start : start + 65536] for start in range(0, len(data), 65536)]
    return b"\x28\xb5\x2f\xfd\0\x58" + b"".join(
        (len(block) * 8 + (index == len(blocks))).to_bytes(3, "little") + block for index, block in enumerate(blocks, 1)
    )


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def tarred(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def steps(seconds, count=5):
    noise = random.Random(1)
    return "".join(f"step={n} loss={noise.random()} time={seconds}s\n" for n in range(1, count + 1)).encode()


def diagnose(folder, name, data, *flags):
    (folder / name).write_bytes(data)
    return report_of("diagnose", name, *flags, cwd=folder)


ARCHIVES = {
    "logs.zip": zipped,
    "logs.tar": tarred,
    "logs.tar.gz": lambda files: gzip.compress(tarred(files), 1),
    "logs.tar.xz": lambda files: lzma.compress(tarred(files), preset=0),
    "logs.tar.zst": lambda files: zstd(tarred(files)),
}


@pytest.mark.parametrize("compress", [lzma.compress, bz2.compress, zstd])
def test_a_compressed_log_reads_like_the_plain_one(compress, tmp_path):
    assert diagnose(tmp_path, "train.log", compress(LOG)) == diagnose(tmp_path, "train.log", LOG)


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_reads_like_a_folder(name, tmp_path):
    files = {"./é/run2.log": steps(2), "../run1.log.gz": gzip.compress(steps(1)), "model.pt": LOG, "._run1.log": LOG}
    report = diagnose(tmp_path, name, ARCHIVES[name](files))
    assert [(run["name"], run["step_seconds"]) for run in report["runs"]] == [
        (f"{name}/run1.log.gz", 1),
        (f"{name}/é/run2.log", 2),
    ]
    assert report_of("diagnose", ".", cwd=tmp_path) == report
    assert len(report_of("diagnose", "-", input=(tmp_path / name).read_bytes())["runs"]) == 2
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_cut_archive_keeps_what_precedes_the_cut(name, tmp_path):
    whole = ARCHIVES[name]({"run1.log": steps(1), "run2.log": steps(2.5, 8000)})
    report = diagnose(tmp_path, name, whole[: len(whole) * 3 // 4])
    assert [run["step_seconds"] for run in report["runs"]] == [1, 2.5]
    assert {entry["path"]: entry["warning"] for entry in report["inputs"]}[name] == "it is cut off"


@pytest.mark.parametrize("compress", [lambda data: lzma.compress(data, preset=0), zstd])
def test_a_cut_stream_keeps_its_last_lines(compress, tmp_path):
    error = b'Traceback (most recent call last):\n  File "t.py", line 9, in <module>\nKeyError: 3\n'
    whole = compress(steps(2.5, 2000) + error + random.Random(1).randbytes(100).hex().encode())
    report = diagnose(tmp_path, "train.log", whole[:-80])
    assert (report["runs"][0]["step_seconds"], report["runs"][0]["outcome"]) == (2.5, "failed")
    assert report["inputs"][0]["warning"] == "it is cut off"


@pytest.mark.parametrize("compress", [lambda data: lzma.compress(data, preset=0), zstd])
def test_streams_may_follow_each_other(compress, tmp_path):
    joined = compress(LOG[:200]) + compress(LOG[200:])
    assert diagnose(tmp_path, "train.log", joined) == diagnose(tmp_path, "train.log", LOG)


def test_a_damaged_member_costs_only_itself(tmp_path):
    whole = zipped({"a.log": b"nothing to see\n", "b.log": LOG}, zipfile.ZIP_STORED)
    report = diagnose(tmp_path, "logs.zip", whole.replace(b"to see", b"to sea"))
    assert blamed_ids(report) == ["input-bound"] and "CRC" in report["inputs"][0]["skipped"]


def test_text_that_fails_its_checksum_gives_no_figure(tmp_path):
    files = {"a.log": steps(2.5, 200)}
    (tmp_path / "good.log").write_bytes(steps(1))
    for whole in (
        zipped(files, zipfile.ZIP_STORED),
        gzip.compress(tarred(files), 0),
        gzip.compress(steps(2.5, 9000), 0),
    ):
        report = diagnose(tmp_path, "packed", whole.replace(b"=2.5s", b"=9.5s"), "good.log")
        assert [run["step_seconds"] for run in report["runs"]] == [1] and report["inputs"][0]["skipped"]


def test_a_zip_that_followed_wandbs_link_holds_one_run(tmp_path):
    data = (ROOT / "tests" / "trackers" / "calls.wandb").read_bytes()
    files = {f"wandb/{folder}/run-a.wandb": data for folder in ("latest-run", "run-20260301_100000-a")}
    files |= {f"wandb/{folder}/files/output.log": steps(2) for folder in ("latest-run", "run-20260301_100000-a")}
    (run,) = diagnose(tmp_path, "a.zip", zipped(files))["runs"]
    assert run["step_seconds"] == 2 and "latest-run" not in "".join(run["files"])


def test_a_trace_and_an_archive_inside_an_archive(tmp_path):
    inner = tarred({"trace.json.gz": TRACE.read_bytes(), "third.zip": zipped({"train.log": LOG})})
    report = diagnose(tmp_path, "outer.zip", zipped({"inner.tar": inner}))
    assert [run["step_seconds"] for run in report["runs"]] == [report_of("diagnose", TRACE)["runs"][0]["step_seconds"]]
    assert "unpack it with `unzip`" in report["inputs"][0]["skipped"]


def test_an_archive_beside_its_contents_is_not_a_second_run(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "train.log").write_bytes(LOG)
    (tmp_path / "logs.zip").write_bytes(zipped({"train.log": LOG}))
    assert report_of("diagnose", ".", cwd=tmp_path)["runs"][0]["files"] == ["logs/train.log"]


def zeros_in_zstd(blocks):
    return b"\x28\xb5\x2f\xfd\0\x58" + ((128 << 10) * 8 + 2).to_bytes(3, "little").ljust(4, b"\0") * blocks


def xz_with_a_huge_dictionary():
    data = bytearray(lzma.compress(LOG, preset=0))
    data[16] = 39  # In the header of the first block.
    data[20:24] = zlib.crc32(data[12:20]).to_bytes(4, "little")
    return data


REFUSED = {
    "unpacks to over 268 MB": lambda: zeros_in_zstd(100_000),
    "lines, which is the limit": lambda: lzma.compress(tarred({".git/a": b"\n" * 17_000_000}), preset=0),
    "over 100,000 members": lambda: gzip.compress(tarred({".git/a": b""})[:512] * 1001, 1) * 100,
    "cannot be unpacked": lambda: lzma.compress(steps(1, 9000), preset=0)[:40] + bytes(range(256)) * 99,
    "compressed twice": lambda: bz2.compress(bz2.compress(LOG)),
    "unpack it with `xz -d`": lambda: lzma.compress(lzma.compress(LOG, preset=0), preset=0),
    "over 134 MB of memory": xz_with_a_huge_dictionary,
    "outside hidden folders": lambda: tarred({"home/.cache/train.log": LOG}),
    "encrypted": lambda: zipped({"a.log": LOG}).replace(b"PK\3\4\x14\0\0", b"PK\3\4\x14\0\1"),
    "unpack it with `7z x`": lambda: b"7z\xbc\xaf\x27\x1c" + bytes(99),
    "cut off or damaged": lambda: b"SQLite format 3\0" + bytes(range(256)) * 9,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_bad_file_is_named_and_the_rest_are_read(reason, tmp_path):
    (tmp_path / "bad.log").write_bytes(REFUSED[reason]())
    (tmp_path / "good.log").write_bytes(LOG)
    report = report_of("diagnose", "bad.log", "good.log", cwd=tmp_path, **capped())
    assert blamed_ids(report) == ["input-bound"]
    assert report["inputs"][0]["path"] == "bad.log" and reason in report["inputs"][0]["skipped"]


def test_a_data_set_in_a_folder_is_not_unpacked_to_its_end(tmp_path):
    (tmp_path / "data.zip").write_bytes(zipped({**{f"{n}.jpg": b"" for n in range(1001)}, "train.log": LOG}))
    assert b"first 1,000 members" in paceline("diagnose", tmp_path).stderr
    assert blamed_ids(report_of("diagnose", tmp_path / "data.zip")) == ["input-bound"]


def docker(text, second=0):
    return json.dumps({"log": text, "stream": "stdout", "time": f"2026-03-01T10:00:{second:02}.5Z"}, separators=",:")


def journal(text, second=0):
    return json.dumps({"MESSAGE": text, "__REALTIME_TIMESTAMP": str((1772359200 + second) * 10**6), "_HOSTNAME": "a"})


STAMPED = {
    "docker": lambda text, second: docker(text + "\n", second),
    "docker-reordered": lambda text, second: json.dumps(
        dict(reversed(json.loads(docker(text + "\n", second)).items()))
    ),
    "docker-in-parts": lambda text, second: docker(text[:4], second) + "\n" + docker(text[4:] + "\n", second),
    "containerd": lambda text, second: f"2026-03-01T10:00:{second:02}.5Z stdout F {text}",
    "journal-json": journal,
    "journal-bytes": lambda text, second: journal(list(f"\x1b[1m{text}".encode()), second),
    "short": lambda text, second: f"Mar  1 10:00:{second:02} node1 python[41]: {text}",
    "short-precise": lambda text, second: f"Mar 01 10:00:{second:02}.000012 node1 train.sh[41]: {text}",
    "short-iso": lambda text, second: f"2026-03-01T10:00:{second:02}+0100 node1 python[41]: {text}",
    "short-full": lambda text, second: f"Sun 2026-03-01 10:00:{second:02} CET node1 python[41]: {text}",
}


@pytest.mark.parametrize("way", STAMPED)
def test_a_journal_times_the_steps_and_keeps_the_error(way, tmp_path):
    lines = [f"step {10 * n} loss 0.5" for n in range(8)]
    lines += ["Traceback (most recent call last):", '  File "t.py", line 9, in <module>', "KeyError: 'é😀'"]
    text = "\n".join(STAMPED[way](line, 5 * n) for n, line in enumerate(lines))
    report = diagnose(tmp_path, "saved", text.encode())
    assert (report["runs"][0]["step_seconds"], report["runs"][0]["outcome"]) == (0.5, "failed")
    (last,) = (source for source in blamed(report)[0]["evidence"] if source["text"].endswith("KeyError: 'é😀'"))
    assert last["line"] == text.count("\n") + 1


def notebook(*outputs, indent=1):
    cell = {"cell_type": "code", "outputs": list(outputs), "source": ["print('step=9 time=9s')\n"]}
    return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}, indent=indent).encode()


def stream(data):
    return {"name": "stdout", "output_type": "stream", "text": data.decode().splitlines(True)}


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_gives_its_outputs(indent, tmp_path):
    image = {"data": {"image/png": "step=1 time=7s " * 9000}, "output_type": "display_data"}
    data = notebook(image, stream(LOG), indent=indent)
    report = diagnose(tmp_path, "train.ipynb", data)
    assert report_of("diagnose", ".", cwd=tmp_path) == report
    assert [run["step_seconds"] for run in report["runs"]] == [
        diagnose(tmp_path, "train.log", LOG)["runs"][0]["step_seconds"]
    ]
    source = blamed(report)[0]["evidence"][0]
    if indent:
        assert json.dumps(source["text"])[1:-1] in data.decode().split("\n")[source["line"] - 1]
    else:
        assert source["line"] is None


@pytest.mark.parametrize("indent", [1, None])
@pytest.mark.parametrize(
    ("bar", "seconds"),
    [
        ("[ 400/1000 03:20 < 2:30:00, 0.07 it/s, Epoch 0.40/1]", 15),  # Resumed.
        ("[ 990/1000 04:07 < 00:02, 4.00 it/s, Epoch 0.99/1]", 0.25),
        ("[ 400/1000 03:20 < 05:00, 2.00 it/s]", None),  # Evaluation.
    ],
)
def test_the_trainers_bar_in_a_notebook(bar, seconds, indent, tmp_path):
    html = ["<div>\n", f"  {bar}\n", "</div>step=1 time=7s\n"]
    output = {"data": {"text/html": html if indent else "".join(html)}, "output_type": "display_data"}
    report = diagnose(tmp_path, "a.ipynb", notebook(stream(b"WORLD_SIZE=2\n"), output, indent=indent))
    assert [run["step_seconds"] for run in report["runs"]] == [seconds]


RESULT = {"world_size": 4, "loss_scale": float("nan"), "mean_step_sec": 0.42}
ALONE = {"world_size": 1, "mean_step_sec": 0.3}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        (json.dumps(RESULT, indent=2), [0.42]),
        (json.dumps(RESULT, separators=",:"), [0.42]),
        ("".join(f"See:\n```json\n{json.dumps(own, indent=1)}\n```\n" for own in (RESULT, ALONE)), [0.42, 0.3]),
    ],
)
def test_a_benchmarks_json_however_it_was_saved(text, seconds, tmp_path):
    assert [run["step_seconds"] for run in diagnose(tmp_path, "result", text.encode())["runs"]] == seconds


@pytest.mark.parametrize("indent", [1, None])
@pytest.mark.parametrize("before", [b"```json\n", b'// A 5" comment: {\n\n'])
def test_a_notebook_behind_other_lines(before, indent, tmp_path):
    image = {"data": {"image/png": "step=1 time=7s"}, "output_type": "display_data"}
    data = notebook(image, stream(LOG), indent=indent)
    plain = diagnose(tmp_path, "a.ipynb", data)
    report = diagnose(tmp_path, "a.ipynb", before + data + b"\n```\n")
    assert report["runs"] == plain["runs"]
    line, plain_line = (blamed(own)[0]["evidence"][0]["line"] for own in (report, plain))
    assert line == (plain_line + before.count(b"\n") if indent else None)


def test_another_notebooks_error_is_not_the_jobs(tmp_path):
    (tmp_path / "plots.ipynb").write_bytes(notebook({"output_type": "error", "traceback": ["KeyError: 'x'"]}))
    assert blamed_ids(report_of("diagnose", tmp_path)) == ["job-error"]
    (tmp_path / "train.log").write_bytes(steps(1))
    assert [run["outcome"] for run in report_of("diagnose", tmp_path)["runs"]] == ["unknown"]


def test_a_notebook_that_failed_or_was_cut(tmp_path):
    frames = [
        "\x1b[0;31mKeyError\x1b[0m          Traceback (most recent call last)",
        "Cell \x1b[0;32mIn[4], line 2\x1b[0m\n      1 import a\n\x1b[0;32m----> 2\x1b[0m train()\n",
        "\x1b[0;31mKeyError\x1b[0m: 'labels'",
    ]
    data = notebook(stream(steps(2.5)), {"ename": "KeyError", "output_type": "error", "traceback": frames})
    report = diagnose(tmp_path, "a.ipynb", data)
    assert report["runs"][0]["outcome"] == "failed" and "KeyError: 'labels'" in json.dumps(report)
    assert diagnose(tmp_path, "a.ipynb", data[: data.rindex(b".5s")])["runs"][0]["step_seconds"] == 2.5


@pytest.mark.parametrize("way", ["zip", "xz", "docker", "notebook"])
def test_a_secret_that_a_packed_file_sets_is_hidden_elsewhere(way, tmp_path):
    text = 'export API_KEY=lighthouse\nTraceback (most recent call last):\n  File "t.py", line 9, in <module>\n'
    data = (text + "OSError: no access for lighthouse today\n").encode()
    packed = {
        "zip": zipped({"a.log": data}),
        "xz": lzma.compress(data),
        "docker": "\n".join(docker(line) for line in data.decode().splitlines(True)).encode(),
        "notebook": notebook(stream(data)),
    }[way]
    assert "lighthouse" in json.dumps(diagnose(tmp_path, "saved", packed))
    said = json.dumps(diagnose(tmp_path, "saved", packed, "--redact"))
    assert "OSError" in said and "lighthouse" not in said


def test_nsight_gives_what_a_trace_gives(tmp_path):
    export = write_export(tmp_path / "a ?%.sqlite")
    report = report_of("diagnose", export)
    (run,) = report["runs"]
    assert (run["world_size"], run["step_seconds"]) == (2, pytest.approx(0.1))
    totals = {"compute_seconds": 0.18, "communication_seconds": 0.06, "overlap_seconds": 0.012, "copies": 6}
    assert [rank["gpu"] for rank in run["ranks"]] == [pytest.approx(totals)] * 2
    assert blamed_ids(report)[0] == "input-bound" and SECRET not in json.dumps(report)
    (packed,) = diagnose(tmp_path, "a.zip", zipped({"a.sqlite": export.read_bytes()}))["runs"]
    assert [rank["gpu"] for rank in packed["ranks"]] == [rank["gpu"] for rank in run["ranks"]]


def test_nsight_does_not_take_the_optimizers_range_for_a_step(tmp_path):
    (run,) = report_of("diagnose", write_export(tmp_path / "a.sqlite", mark="step", mark_ms=5))["runs"]
    assert run["step_seconds"] == pytest.approx(0.1)  # From one batch to the next.


def test_nsight_joins_the_exports_of_two_hosts(tmp_path):
    for host in range(2):
        write_export(tmp_path / f"{host}.sqlite", options=("--nnodes=2", f"--node_rank={host}", "--nproc_per_node=2"))
    (run,) = report_of("diagnose", tmp_path)["runs"]
    assert run["world_size"] == 4 and [rank["rank"] for rank in run["ranks"]] == [0, 1, 2, 3]


def test_a_cut_export_keeps_its_first_kernels(tmp_path):
    whole = write_export(tmp_path / "a.sqlite", steps=200).read_bytes()
    report = diagnose(tmp_path, "a.sqlite", whole[: len(whole) // 4])
    assert 0 < report["runs"][0]["ranks"][0]["gpu"]["compute_seconds"] < 6
    assert "cut off" in report["inputs"][0]["warning"]


def test_a_database_runs_none_of_its_own_queries(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "a.sqlite")) as database:
        database.executescript(
            "CREATE TABLE StringIds (id, value); CREATE VIEW CUPTI_ACTIVITY_KIND_KERNEL AS "
            "WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT start + 1 FROM n) SELECT start FROM n"
        )
    done = paceline("diagnose", tmp_path / "a.sqlite")
    assert done.returncode == 2 and b"with no kernels" in done.stderr
