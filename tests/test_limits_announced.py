"""A limit that cuts an input is named in the report, and an input at a limit is read whole."""

import json
import re

import pytest
from support import blamed, paceline, report_of

STEPS = "".join(f"step={step} data_time=0.01 time=0.5s\n" for step in range(1, 6))
PROFILE = "Name  Self CPU %  Self CPU  CPU total  # of Calls\n"
WATCH = "paceline-watch\tversion=1\tlaunch=a\thost=a\nstall\tidle_seconds=9\n"
RANK = "rank\trank=0\tsize=2\n"
GPU_SAMPLES = "index, utilization.gpu [%], temperature.gpu\n"
DATA = "lorem ipsum " * 80 + "\n"


def lines(count, template):
    return "".join(template.replace("#", str(number)) + "\n" for number in range(count))


def table(rows):
    return "gpus,seed,samples/s\n" + lines(rows - 1, "1,#,100") + "8,1,90\n"


def snapshot(records):
    return WATCH + records + "complete\ndeclared\n"


def dump(pending, **fields):
    entry = {"process_group": ["0", "default_pg"], "profiling_name": "nccl:all_reduce", "state": "scheduled"}
    entries = [entry | {"collective_seq_id": number + 1} for number in range(pending)]
    return json.dumps({"pg_config": {}, "entries": entries, **fields})


def member(rank, size):
    return f"n{rank}:9:9 [0] NCCL INFO comm 0x1 rank {rank} nranks {size} cudaDev 0 - Init COMPLETE\n"


CUTS = {
    "a line of over 1,048,576 bytes": lambda: STEPS + "." * 1_500_000 + "\n",
    "over 10,000 runs": lambda: "paceline-recording\tversion=1\tprocess=a\n" * 10_001,
    "a job of over 65,536 ranks": lambda: member(0, 70_000) + member(65_536, 70_000),
    "a run of over 30,000 distinct facts": lambda: lines(30_100, "NCCL_A#=1"),
    "a run of over 2,048 progress loops": lambda: lines(2049, "10%|=| 1/1# [00:01<00:09, 1.00it/s]"),
    "over 30,000 distinct facts about machines": lambda: GPU_SAMPLES + lines(30_001, "0, 50 %, 40.#1"),
    "a table of over 5,000 rows": lambda: table(5001),
    "a table row of over 400 bytes": lambda: "gpus,samples/s,note\n1,100,a\n2,190," + "a" * 400 + "\n4,380,a\n",
    "a profiler table of over 2,000 rows": lambda: PROFILE + lines(2001, "op#  1%  1ms  1ms  1"),
    "a run of over 2,048 profiler tables": lambda: (PROFILE + "op  1%  1ms  1ms  1\nSelf CPU time total: 1ms\n") * 2049,
    "a command of over 65,536 bytes": lambda: "torchrun train.py \\\n" + lines(70, "  " + "a" * 1000 + " \\") + "  b\n",
    "a command with a variable of over 4,096 bytes": lambda: f"export ARGS={'a' * 4097}\ntorchrun train.py $ARGS\n",
    "over 1,024 shell variables": lambda: lines(1025, "export A#=1") + "torchrun train.py\n",
    "a step's JSON object of over 2,000 bytes": lambda: (
        STEPS + '{\n  "step": 7,\n' + lines(200, '  "metric#": 1,') + '  "time": 0.5\n  }\n'
    ),
    "an iperf report of over 16,777,216 bytes": lambda: (
        STEPS + '{\n\t"start":\t{\n\t\t"connected":\t[{\n' + lines(180, '\t\t\t"a#":\t"' + "a" * 100_000 + '",')
    ),
    "a snapshot of over 65,536 ranks": lambda: snapshot("rank\trank=0\tsize=65537\n"),
    "a snapshot of over 1,024 ranks on one host": lambda: snapshot(lines(1025, "rank\trank=#\tsize=2000")),
    "a snapshot of over 64 calls of one rank": lambda: snapshot(RANK + lines(65, "call\tname=a\tgroup=#\torder=#")),
    "a snapshot of over 64 frames of one rank": lambda: snapshot(RANK + lines(65, "frame\tat=a.py:#")),
    "a list of over 256 `address` records": lambda: (
        "paceline-probe\tversion=1\thosts=1\nhost\thost=h\n" + lines(257, "address\thost=h\tinterface=e#\taddress=#")
    ),
    "over 2,000 pending calls": lambda: dump(2200),
}


def read(text, folder):
    (folder / "rank_0").write_text(text)
    return report_of("diagnose", "rank_0", cwd=folder)


def terminal(*arguments, cwd):
    done = paceline("diagnose", *arguments, cwd=cwd)
    return " ".join((done.stdout + done.stderr).decode().split())


@pytest.mark.parametrize("limit", CUTS)
def test_the_report_names_the_file_and_the_limit(limit, tmp_path):
    (tmp_path / "rank_0").write_text(CUTS[limit]())
    text = terminal("rank_0", cwd=tmp_path)
    assert f"Read only part of rank_0: it has {limit}" in text
    assert not text.startswith("Nothing is wrong")


def test_a_table_at_the_limit_is_read_to_its_last_row(tmp_path):
    report = read(table(5000), tmp_path)
    assert report["inputs"][0]["warning"] is None
    assert report["runs"][-1]["world_size"] == 8
    assert "rank_0 holds 5000 runs." in report["decisions"]


def test_the_runs_of_a_cut_table_are_not_counted_as_all(tmp_path):
    report = read(table(3).replace("8,1,", "8," + "1" * 400 + ","), tmp_path)
    assert "400 bytes" in report["inputs"][0]["warning"]
    assert report["decisions"] == ["rank_0 holds at least 2 runs."]


def test_the_hosts_of_a_cut_job_are_not_counted_as_all(tmp_path):
    (run,) = read("".join(member(rank, 70_000) for rank in (0, 1, 65_536)), tmp_path)["runs"]
    assert (run["world_size"], run["hosts"]) == (70_000, None)


def test_the_pending_calls_of_a_cut_dump_are_not_counted_as_all(tmp_path):
    (tmp_path / "rank_0").write_text(dump(2200))
    (tmp_path / "rank_1").write_text(dump(0))
    text = json.dumps(report_of("diagnose", tmp_path))
    assert "over 2,000 pending calls" in text
    assert not re.search(r"(?<!over )2128", text)


def test_a_cut_snapshot_blames_nobody(tmp_path):
    waiting = lines(1025, "rank\trank=#\tsize=1025\ncall\tname=barrier\tgroup=0\tbefore=1\tstate=in")
    assert blamed(read(snapshot(waiting), tmp_path)) == []


def test_room_for_facts_and_loops_grows_with_the_ranks(tmp_path):
    size = 3000
    settings = "".join(lines(size, f"[rank#]: NCCL_{name}=1") for name in "ABCDEFGHIJK")
    report = read(settings + lines(size, "[rank#]: step=1 time=0.5s\n[rank#]: step=2 time=0.5s"), tmp_path)
    assert report["inputs"][0]["warning"] is None
    assert [rank["step_seconds"] for rank in report["runs"][0]["ranks"]] == [0.5] * size


def test_a_wide_table_is_refused_with_its_limit(tmp_path):
    columns = "".join(f",metric_{letter * 20}" for letter in "abcdefghijklmnop")
    (tmp_path / "wide.csv").write_text(f"gpus,samples/s{columns}\n1,100{',1' * 16}\n")
    assert "wide.csv: it has a table row of over 400 bytes" in terminal("wide.csv", cwd=tmp_path)


def test_a_dump_with_too_many_groups_is_refused(tmp_path):
    (tmp_path / "rank_0").write_text(dump(1, pg_status={str(group): {} for group in range(4097)}))
    assert "rank_0: it has over 4096 groups, which is the limit" in terminal("rank_0", cwd=tmp_path)


def test_a_file_of_a_folder_that_is_given_up_on_is_named(tmp_path):
    (tmp_path / "train.log").write_text(STEPS)
    (tmp_path / "late.txt").write_text(DATA * 3000 + STEPS)
    assert "Read only part of late.txt: nothing in its first 2 MB is known" in terminal(".", cwd=tmp_path)


def test_a_file_that_turns_out_to_be_known_is_read_to_its_end(tmp_path):
    (tmp_path / "late.txt").write_text(DATA * 2100 + STEPS + DATA * 900 + member(0, 2))
    report = report_of("diagnose", tmp_path)
    assert report["inputs"][0]["warning"] is None
    assert report["runs"][-1]["world_size"] == 2


def test_files_that_go_unread_for_their_names_are_counted(tmp_path):
    (tmp_path / "train.log").write_text(STEPS)
    for number in range(60):
        (tmp_path / f"sample{number}.txt").write_text(DATA)
    text = terminal(".", cwd=tmp_path)
    assert "50 files named like sample#.txt held nothing known, which is the limit, so 10 more went unread" in text
    assert "Read 1 file and skipped 60" in text


def test_the_one_log_with_content_is_found_among_many_empty_ones(tmp_path):
    for rank in range(100):
        (tmp_path / f"rank{rank}.err").write_text(STEPS if rank == 99 else "")
    assert report_of("diagnose", ".", cwd=tmp_path)["runs"][0]["files"] == ["rank99.err"]
