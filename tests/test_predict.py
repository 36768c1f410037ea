import gzip
import re

import pytest
from support import CASES, ROOT, paceline, report_of

RECORDINGS = ROOT / "tests" / "recordings" / "version-1"
THREAD = ("--params", "22.2M", "--step", "0.447s", "--hosts", "2", "--gpus-per-host", "2", "--backend", "gloo")


@pytest.mark.parametrize(("link", "measured", "within"), [("625mbit", 1.81, 0.15), ("100gbit", 0.447, 0.10)])
def test_from_flags_alone(link, measured, within):
    asked = report_of("predict", *THREAD, "--link", link)["predictions"][0]
    assert (asked["hosts"], asked["gpus_per_host"]) == (2, 2)
    assert asked["step_seconds"] == pytest.approx(measured, rel=within)
    assert asked["shortest_seconds"] <= asked["step_seconds"] < asked["longest_seconds"]
    assert asked["speedup"] == pytest.approx(4 * 0.447 / asked["step_seconds"])


def test_at_the_break_even_rate_two_hosts_equal_one():
    rate = report_of("predict", *THREAD, "--link", "1gbit")["forecast"]["break_even_bits_per_second"]
    two, one = report_of("predict", *THREAD, "--link", f"{rate:.0f}bit")["predictions"][:2]
    assert (one["hosts"], two["speedup"]) == (1, pytest.approx(one["speedup"], rel=1e-3))


def test_one_stored_process_predicts_the_stored_pair():
    predicted = report_of("predict", RECORDINGS / "alone", "--hosts", "2", "--link", "300mbit")["predictions"][0]
    pair = report_of("diagnose", RECORDINGS / "pair")
    assert pair["findings"][0]["id"] == "slow-network"
    assert predicted["step_seconds"] == pytest.approx(pair["runs"][0]["step_seconds"], rel=0.1)
    assert report_of("predict", RECORDINGS / "pair", "--link", "300mbit")["forecast"]["replay_error"] < 0.03


def test_a_recording_that_does_not_replay_gives_no_figures(tmp_path):
    # Every other step ends a second later, for no reason that the gradients' times show.
    def stall(match):
        return (
            match[0]
            if int(match[1]) % 2
            else re.sub(
                r"(wall|exposed|backward_end)_ms=(\d+)", lambda field: f"{field[1]}_ms={int(field[2]) + 1000}", match[0]
            )
        )

    for path in (RECORDINGS / "pair").iterdir():
        (tmp_path / path.name).write_text(re.sub(r"step\tindex=(\d+).*", stall, path.read_text()))
    report = report_of("predict", tmp_path, "--link", "1gbit")
    assert "misses its steps" in report["forecast"]["withheld"]
    assert [prediction["step_seconds"] for prediction in report["predictions"]] == [None]


def test_a_log_and_iperf_are_enough():
    folder = CASES / "logs" / "case-24" / "input"
    asked = report_of("predict", folder / "run1.log", folder / "iperf.txt", "--gpus-per-host", "2")["predictions"][0]
    assert asked["step_seconds"] == pytest.approx(1.81, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--link", "1gbit"), b"--step"),
        (("--step", "1s", "--link", "1gbit"), b"--params"),
        (("--step", "1s", "--params", "1M"), b"--link"),
    ],
)
def test_what_is_missing_is_named(arguments, complaint):
    done = paceline("predict", *arguments)
    assert done.returncode == 2
    assert complaint in done.stderr


def test_a_recording_opens_compressed_or_cut_and_a_newer_one_is_refused(tmp_path):
    (stored,) = (RECORDINGS / "alone").iterdir()
    whole = report_of("diagnose", stored)["runs"][0]["step_seconds"]
    assert report_of("diagnose", "-", input=gzip.compress(stored.read_bytes()))["runs"][0]["step_seconds"] == whole
    cut = stored.read_bytes().rsplit(b"wall_ms=", 1)[0] + b"wall_ms=1"
    assert report_of("diagnose", "-", input=cut)["runs"][0]["step_seconds"] == pytest.approx(whole, rel=0.02)
    done = paceline("diagnose", "-", input=stored.read_bytes().replace(b"version=1", b"version=2", 1))
    assert done.returncode == 2
    assert b"newer Paceline" in done.stderr


def test_compression_is_planned_for_when_asked_and_offered_when_not():
    job = ("predict", "--params", "22M", "--step", "0.45s", "--hosts", 2, "--gpus-per-host", 2, "--link")
    stock, *_, offered = report_of(*job, "625mbit")["predictions"]
    auto, sixteen = (report_of(*job, "625mbit", "--compress", option)["predictions"][0] for option in ("auto", 16))
    assert (stock["compress"], stock["bits"], sixteen["compress"], sixteen["bits"]) == (None, None, "16", 16)
    assert auto == offered and auto["bits"] < 8
    assert 0.45 < auto["step_seconds"] < 0.5 < sixteen["step_seconds"] < stock["step_seconds"] / 2
    steps = [report_of(*job, "100mbit", "--compress", bits)["predictions"][0] for bits in (4, 2, 1)]
    assert [each["bits"] for each in steps] == [4, 2, 1]
    assert steps[0]["step_seconds"] > 1.5 * steps[1]["step_seconds"] > 2 * steps[2]["step_seconds"]
    assert report_of(*job, "100gbit", "--compress", "auto")["predictions"][0]["bits"] is None


def test_a_range_is_in_the_unit_of_its_step():
    shown = paceline("predict", "--params", "7B", "--step", "2s", "--link", "1gbit").stdout.decode()
    step, low, high = map(float, re.search(r"([\d.]+) min +([\d.]+) to ([\d.]+)", shown).groups())
    assert low <= step <= high


@pytest.mark.parametrize(("backend", "share"), [("nccl", 1 / 1.75), ("gloo", 1)])
def test_a_tree_sends_less_between_two_hosts(backend, share):
    def predict(algorithm):
        log = f"NCCL_ALGO={algorithm} torchrun --nproc_per_node=4 train.py\n".encode()
        flags = ("--params", "150M", "--step", "0.1s", "--hosts", "2", "--link", "100mbit", "--backend", backend)
        return report_of("predict", "-", *flags, input=log)["predictions"][0]["step_seconds"]

    assert predict("Tree") == pytest.approx(share * predict("Ring"), rel=0.01)
