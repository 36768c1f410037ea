"""The probe on one machine: alone, over loopback, and with stand-ins for NVML and for torch on GPUs."""

import json
import os
import random
import signal
import socket
from contextlib import ExitStack

import pytest
from probe_support import connect, frame, result_of, started, summary_of
from support import PYTHON, ROOT, blamed_ids, free_port, paceline, report_of

WITH_NVML = {**os.environ, "LD_LIBRARY_PATH": str(ROOT / "build" / "lib" / "stand-in-nvml")}
# Answers as python/paceline/trial does on two GPUs of which one is slow, and whose P2P hangs.
GPU_TORCH = r"""#!/bin/bash
echo "$CUDA_VISIBLE_DEVICES" >>"$0.devices"
if [ $2 = describe ]; then
  printf 'torch\tdevices=2\nproduct\tdevice=0\tmodel=Card\tgflops=9000\nproduct\tdevice=1\tmodel=Card\tgflops=4000\n'
  exit
fi
printf 'stage\tname=all_reduce\n'
[ "$NCCL_P2P_DISABLE" = "$CURE" ] || exec sleep 100
printf 'done\tmbit=40000\n'
"""


@pytest.mark.needs_torch
@pytest.mark.any_stack
def test_alone_it_checks_the_one_machine(tmp_path):
    report = report_of("probe", "--python", PYTHON, "--out", tmp_path)
    assert "result=ok" in next(tmp_path.iterdir()).read_text().splitlines()[-1], "a real all-reduce"
    assert "torch" in report["hosts"][0]["versions"] and report["links"] == []
    assert not [finding for finding in report["findings"] if finding["confidence"] == "cause"]


def test_the_native_part_needs_no_python():
    report = report_of("probe", env={"PATH": "/nowhere"})
    assert any("no Python with torch" in step for step in report["next_steps"])


@pytest.mark.threads
def test_stray_connections_are_shrugged_off():
    port, noise = free_port(), random.Random(0)
    with started(port, 0, "--token", "s3cret") as coordinator, ExitStack() as strays:
        sent = [b"", b"GET / HTTP/1.0\r\n\r\n", b"\xff" * 4, frame(b"hello\tindex=1\thosts=2\n"), frame(b"\n")]
        for data in sent + [noise.randbytes(100) for _ in range(20)]:
            strays.enter_context(connect(port)).sendall(data)
        with started(port, 1, "--token", "guess") as intruder:
            assert "another token" in summary_of(intruder)
        with started(port, 1, "--token", "s3cret") as worker:
            assert [len(result_of(host)["links"]) for host in (coordinator, worker)] == [2, 2]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_port_that_is_taken_and_a_stranger_that_is_told_nothing():
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        port = stranger.getsockname()[1]
        with started(port, 0) as coordinator, started(port, 1, "--timeout", 1) as worker:
            assert [summary_of(host).partition(":")[0] for host in (coordinator, worker)] == ["port-in-use"] * 2
        with stranger.accept()[0] as connection:
            assert connection.recv(100) == b""


def test_a_master_that_does_not_run():
    with started(free_port(), 1, "--timeout", 0.5) as worker:
        assert "rendezvous-unreachable: The connection to 127.0.0.1" in summary_of(worker)


@pytest.mark.threads
@pytest.mark.parametrize(
    ("places", "words"), [([(0, 3), (1, 3), (1, 3)], "Duplicate rank"), ([(0, 2), (1, 3)], "host counts differ")]
)
def test_hosts_that_disagree(places, words):
    port = free_port()
    with ExitStack() as stack:
        hosts = [stack.enter_context(started(port, rank, hosts=count)) for rank, count in places]
        assert all(words in summary_of(host) for host in hosts)


@pytest.mark.parametrize(("victim", "ending"), [(0, signal.SIGKILL), (1, signal.SIGKILL), (1, signal.SIGSTOP)])
def test_a_host_that_is_killed_or_frozen_in_the_middle(victim, ending):
    port = free_port()
    with started(port, 0) as coordinator, started(port, 1) as worker:
        assert any(b"Joined the first host" in line for line in worker.stderr)
        (coordinator, worker)[victim].send_signal(ending)
        assert "was lost" in summary_of((worker, coordinator)[victim])


def test_what_nvml_shows():
    report = report_of("probe", "--no-torch", env=WITH_NVML)
    (host,) = report["hosts"]
    assert (host["gpus"], host["farthest_gpu_path"], host["versions"]) == (["Card"] * 3, "SYS", {"driver": "550.54"})
    assert {"gpu-throttled", "gpu-in-use", "narrow-pcie"} <= set(blamed_ids(report))
    assert report["summary"].startswith("GPU 1 of ")
    hidden = report_of("probe", "--no-torch", env={**WITH_NVML, "CUDA_VISIBLE_DEVICES": "0"})
    assert not {"gpu-throttled", "gpu-in-use", "narrow-pcie"} & set(blamed_ids(hidden))


def test_a_mig_instance_is_surveyed_as_its_card():
    report = report_of("probe", "--no-torch", env={**WITH_NVML, "CUDA_VISIBLE_DEVICES": "MIG-1"})
    assert report["hosts"][0]["gpus"] == ["Card"] and report["summary"].startswith("GPU 1 of ")


@pytest.mark.parametrize(("order", "card"), [("FASTEST_FIRST", "Fast card"), ("PCI_BUS_ID", "Card")])
def test_mixed_cards_are_counted_as_cuda_counts_them(order, card, tmp_path):
    for name in ("libnvidia-ml.so.1", "libcuda.so.1"):
        (tmp_path / name).symlink_to(f"{WITH_NVML['LD_LIBRARY_PATH']}/libnvidia-ml.so.1")
    cuda = {"MIXED_CARDS": "1", "CUDA_DEVICE_ORDER": order, "CUDA_VISIBLE_DEVICES": "0"}
    report = report_of("probe", "--no-torch", env={**os.environ, "LD_LIBRARY_PATH": str(tmp_path), **cuda})
    assert report["hosts"][0]["gpus"] == [card]


@pytest.mark.parametrize(("cure", "cause"), [("1", "p2p-broken"), ("none", "all-reduce-fails")])
def test_an_all_reduce_that_hangs_is_tried_with_p2p_off(cure, cause, tmp_path):
    python = tmp_path / "python"
    python.write_text(GPU_TORCH)
    python.chmod(0o755)
    done = paceline("probe", "--json", "--python", python, "--timeout", 1, env={**WITH_NVML, "CURE": cure})
    report = json.loads(done.stdout)
    assert (done.returncode, blamed_ids(report)[0]) == (1, cause)
    assert report["hosts"][0]["exports"] == ["export NCCL_P2P_DISABLE=1"] * (cause == "p2p-broken")
    assert "slow-device" in blamed_ids(report)
    assert set((tmp_path / "python.devices").read_text().split()) == {"GPU-0,GPU-1"}, "it keeps off the GPU in use"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--nnodes", "two"), "--nnodes cannot be 'two'"),
        (("--nnodes", 2), "--master-addr"),
        (("--nnodes", 2, "--node-rank", 2), "from 0 to 1"),
        (("--timeout", "soon"), "--timeout cannot be"),
        (("--out", ROOT / "README.md"), "is not a probe"),
    ],
)
def test_bad_usage(flags, words):
    done = paceline("probe", *flags)
    assert done.returncode == 2 and words in done.stderr.decode()
