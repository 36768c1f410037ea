"""What one source shows is not lost because another is there, or because another finding has no measured cost."""

from support import blamed, blamed_ids, report_of
from trace_builder import job

RANKS = 4


def write_recordings(folder, step, notes="", header=""):
    """Four ranks on two hosts. `step` has the fields of each step."""
    for rank in range(RANKS):
        text = (
            f"paceline-recording\tversion=1\tlaunch=l{rank % 2}\tprocess=p{rank}\thost=host{rank % 2}\tpid={rank + 9}\n"
        )
        text += f"note\trank={rank}\tgroup_size={RANKS}\tbackend=nccl\tdevice=cuda:0\tjob=j{notes}\n{header}"
        text += "".join(f"step\tindex={index}\t{step}\n" for index in range(30))
        (folder / f"host{rank % 2}-{rank}.paceline").write_text(text)


def diagnose_both(folder, traces):
    write_recordings(folder, "wall_ms=130\tforward_ms=30\tbackward_ms=95\tupdates=1", notes="\tsharding=FSDP")
    for rank, trace in enumerate(traces):
        trace.write(folder / f"rank{rank}.json")
    report = report_of("diagnose", folder)
    (run,) = report["runs"]
    assert abs(run["step_seconds"] - 0.130) < 1e-9
    assert run["communication_seconds"] is None  # The recording does not see FSDP's.
    return report


def test_traces_beside_a_recording_name_the_straggler(tmp_path):
    report = diagnose_both(tmp_path, job(5000, lambda _: [0, 0, 40_000, 0], hosts=2))
    assert [(finding["id"], finding["ranks"]) for finding in blamed(report)] == [("slow-rank", [2])]
    assert "scan_kernel" in report["findings"][0]["summary"]


def test_traces_beside_a_recording_measure_the_link(tmp_path):
    report = diagnose_both(tmp_path, job(900_000, lambda _: [0] * RANKS, hosts=2))
    assert blamed_ids(report) == ["slow-network"]
    assert "does not cover" in report["findings"][0]["fix"]


def test_too_many_threads_do_not_hide_a_link_that_takes_most_of_the_step(tmp_path):
    write_recordings(
        tmp_path,
        "wall_ms=1000\tforward_ms=100\tbackward_ms=280\texposed_ms=600\tbackwards=1\texchanges=1\tupdates=1"
        "\tbackward_end_ms=980\tready_ms=380",
        notes="\tcpus=2\tthreads=8\tddp_modules=1",
        header="gradients\tbytes=40000000\tmarked=0\ncpu\tseconds=30\tthreads_waiting=5\n",
    )
    report = report_of("diagnose", tmp_path)
    assert blamed_ids(report) == ["slow-network", "cpu-oversubscribed"]
    assert abs(report["findings"][0]["lost_share"] - 0.6) < 0.02
