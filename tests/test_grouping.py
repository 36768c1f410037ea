"""Which files are one job, where there are too many for every pair to be tried."""

import pytest
from support import blamed_ids, report_of

MANY = 80  # Jobs; a part is tried on 32.


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return report_of("diagnose", ".", cwd=folder)


def steps(seconds):
    return "".join(f"step={step} time={seconds}s\n" for step in range(1, 5))


def log(rank, size):
    return f"h{rank}:9:9 [0] NCCL INFO comm 0x1 rank {rank} nranks {size} - Init COMPLETE\n" + steps(0.5)


def recording(rank, pid):
    head = f"paceline-recording\tversion=1\tlaunch=l{rank}\tprocess=p{rank}-{pid}\thost=h{rank}\tpid={pid}\n"
    head += f"note\trank={rank}\tgroup_size=2\tbackend=gloo\tjob=j\n"
    return head + "".join(f"step\tindex={step}\twall_ms=100\n" for step in range(4))


def watch(rank, job):
    head = f"paceline-watch\tversion=1\tlaunch={job}{rank}\thost=h{rank}\nstall\tidle_seconds=9\tjob={job}\n"
    return head + f"rank\trank={rank}\tsize=2\tpid=2\tlife=running\ncomplete\ndeclared\n"


def files_of(report):
    return sorted(sorted(run["files"]) for run in report["runs"])


def test_a_job_of_many_logs_has_all_their_ranks_and_hosts(tmp_path):
    (run,) = write(tmp_path, {f"rank{rank}.log": log(rank, MANY) for rank in range(MANY)})["runs"]
    assert (len(run["files"]), len(run["ranks"]), run["hosts"]) == (MANY, MANY, MANY)


@pytest.mark.parametrize("name", ["job{job}/node{rank}.log", "node{rank}/job{job}.log"])
def test_the_logs_of_many_jobs_find_each_other(name, tmp_path):
    jobs = [[name.format(job=job, rank=rank) for rank in range(2)] for job in range(MANY)]
    report = write(tmp_path, {file: log(rank, 2) for job in jobs for rank, file in enumerate(job)})
    assert files_of(report) == sorted(jobs)


def test_each_attempt_of_a_job_that_restarts_often_is_a_run(tmp_path):
    attempts = {pid: [f"h{rank}-{pid}.paceline" for rank in range(2)] for pid in range(1, MANY)}
    files = {file: recording(rank, pid) for pid, attempt in attempts.items() for rank, file in enumerate(attempt)}
    assert files_of(write(tmp_path, files)) == sorted(attempts.values())


def test_each_of_many_commands_goes_to_the_log_of_its_name(tmp_path):
    count = 330  # Over 100,000 pairs.
    logs = {f"logs/run{number}.log": steps(0.5) for number in range(count)}
    commands = {f"scripts/run{number}.sh": "torchrun --nproc-per-node 2 train.py\n" for number in range(count)}
    assert files_of(write(tmp_path, logs | commands)) == sorted(map(list, zip(logs, commands, strict=True)))


def test_a_snapshot_goes_to_the_last_attempt_of_its_job(tmp_path):
    files = {f"h{rank}-{pid}.paceline": recording(rank, pid) for rank in range(2) for pid in (1, 2)}
    report = write(tmp_path, files | {"a.watch": watch(0, "j"), "b.watch": watch(1, "j"), "c.watch": watch(0, "other")})
    assert files_of(report) == [
        ["a.watch", "b.watch", "h0-2.paceline", "h1-2.paceline"],
        ["c.watch"],
        ["h0-1.paceline", "h1-1.paceline"],
    ]
    assert "world-size-mismatch" not in blamed_ids(report)
