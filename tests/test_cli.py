import os
import pty
import subprocess

import pytest
from support import BINARY, CASES, ROOT, blamed, blamed_ids, paceline, report_of

SLOW_NETWORK = ROOT / "examples" / "slow-network"
TWO_RUNS = CASES / "logs" / "case-22" / "input"


def on_terminal(**variables):
    reader, writer = pty.openpty()
    environment = {"TERM": "xterm", **variables}
    subprocess.run([BINARY, "explain", "slow-rank"], stdout=writer, env=environment, check=True, timeout=10)
    try:
        return os.read(reader, 4096)
    finally:
        os.close(reader)
        os.close(writer)


def test_colour_is_for_terminals_only():
    assert b"\x1b[" in on_terminal()
    assert b"\x1b[" not in on_terminal(NO_COLOR="1")
    assert b"\x1b[" not in paceline("diagnose", SLOW_NETWORK).stdout


def test_json_has_the_fields_of_the_contract():
    report = report_of("diagnose", SLOW_NETWORK)
    fields = {
        "findings": {"id", "confidence", "ranks", "summary", "evidence", "lost_share", "fix"},
        "runs": {"name", "world_size", "hosts", "step_seconds", "data_seconds", "steps_per_epoch", "ranks"},
        "comparisons": {"baseline", "other", "speedup", "efficiency", "differences"},
        "links": {"from", "to", "bits_per_second", "latency_seconds"},
        "inputs": {"path", "formats", "skipped"},
    }
    assert report["schema"] == 1
    assert {"verdict", "predictions", "next_steps"} <= report.keys()
    for name, keys in fields.items():
        assert keys <= report[name][0].keys()


def test_flags_turn_an_open_question_into_a_cause():
    log = b"".join(b"step=%d time=1.81s\n" % step for step in range(5))
    assert report_of("diagnose", "-", input=log)["verdict"] == "undecided"
    known = ("--params", "22.2M", "--gpus", "4", "--hosts", "2")
    finding = blamed(report_of("diagnose", "-", *known, "--link", "625mbit", input=log))[0]
    assert (finding["id"], finding["confidence"]) == ("slow-network", "cause")
    assert "133 MB" in finding["summary"]
    assert blamed_ids(report_of("diagnose", "-", *known, "--link", "100gbit", input=log)) == []


def test_batch_gives_samples_a_second():
    report = report_of("diagnose", "-", "--batch", "32", "--gpus", "2", input=b"step=1 time=0.5s\n")
    assert report["runs"][0]["samples_per_second"] == 128


def test_compare_takes_the_first_side_as_the_baseline():
    forward = report_of("compare", TWO_RUNS / "run1.log", TWO_RUNS / "run2.log")["comparisons"][0]
    backward = report_of("compare", TWO_RUNS / "run2.log", TWO_RUNS / "run1.log")["comparisons"][0]
    assert forward["speedup"] == pytest.approx(0.79, rel=0.04)
    assert backward["speedup"] == pytest.approx(1 / forward["speedup"])


def test_differences_that_bear_on_speed_come_first_and_secrets_stay_out(tmp_path):
    for name, rest in (("a", "--seed 1 --hf_token abc"), ("b", "--seed 2 --hf_token xyz --fp16")):
        (tmp_path / name).write_text(f"$ torchrun --nproc_per_node 2 train.py {rest}\nstep=1 time=0.5s\n")
    differences = report_of("compare", "a", "b", cwd=tmp_path)["comparisons"][0]["differences"]
    assert [difference["key"] for difference in differences] == ["fp16", "seed"]


@pytest.mark.parametrize(
    ("what", "status"), [("cause", 1), ("problem", 1), ("gloo-on-gpus", 1), ("slow-rank", 0), ("slow", 2)]
)
def test_fail_on(what, status):
    assert paceline("diagnose", "--fail-on", what, SLOW_NETWORK).returncode == status


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((), b"diagnose"),
        (("diagnose",), b"PATH"),
        (("diagnose", SLOW_NETWORK, "--link", "1000"), b"--link 1gbit"),
        (("diagnose", SLOW_NETWORK, "--params", "many"), b"--params 22M"),
        (("compare", SLOW_NETWORK, "missing"), b"missing"),
        (("explain", "slowness"), b"slowness"),
    ],
)
def test_bad_usage(arguments, complaint):
    done = paceline(*arguments)
    assert (done.returncode, done.stdout) == (2, b"")
    assert complaint in done.stderr


def test_the_page_of_findings_is_current():
    made = paceline("explain", "--markdown").stdout.decode()
    assert (ROOT / "docs" / "findings.md").read_text() == made, "./paceline explain --markdown > docs/findings.md"


def test_a_mistyped_command_is_named():
    done = paceline("diagnos", "logs")
    assert done.returncode == 2 and b"no command 'diagnos'" in done.stderr


def test_other_bits_are_refused():
    done = paceline("run", "--compress", "3", "--", "true")
    assert (done.returncode, done.stderr) == (2, b"paceline: --compress cannot be '3'. Give auto, 16, 8, 4, 2 or 1.\n")
