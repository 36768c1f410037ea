"""Goes past the probe's limits in docs/limits.md, as a peer that knows its greeting, under a cap on memory and time."""

import hmac
import re
import socket
import struct
from contextlib import ExitStack, suppress

import pytest
from probe_support import connect, frame, result_of, started, summary_of
from support import capped, free_port, paceline

CAPPED = {"preexec_fn": capped()["preexec_fn"]}
PART_BYTES = 256 << 10


def receive(connection):
    (size,) = struct.unpack(">I", connection.recv(4, socket.MSG_WAITALL))
    return connection.recv(size, socket.MSG_WAITALL)


def proof_for(message, role):
    return hmac.new(b"", role + b" " + re.search(rb"challenge=(\w+)", message)[1], "sha256").hexdigest().encode()


def send_parts(connection, filler, count):
    """Until the other end has had enough."""
    with suppress(ConnectionError):
        for _ in range(count):
            connection.sendall(frame((filler * PART_BYTES)[:PART_BYTES]))
        connection.sendall(frame(b"\n") + frame(b""))


def test_too_many_hosts_are_bad_usage():
    done = paceline("probe", "--nnodes", 257, "--master-addr", "127.0.0.1", **capped())
    assert done.returncode == 2 and b"256" in done.stderr


def test_a_long_greeting_and_a_crowd_keep_no_host_out():
    port = free_port()
    with started(port, 0, **CAPPED) as coordinator, ExitStack() as strays:
        talker = strays.enter_context(connect(port))
        hello = b"hello\tindex=1\thosts=2\tproof=" + proof_for(receive(talker), b"guest") + b"\tname=" + b"n" * 2048
        talker.sendall(frame(hello + b"\n"))
        with suppress(ConnectionResetError):
            assert talker.recv(1) == b""
        for _ in range(600):
            strays.enter_context(connect(port))
        with started(port, 1, **CAPPED) as worker:
            assert [len(result_of(host)["links"]) for host in (coordinator, worker)] == [2, 2]


@pytest.mark.parametrize(("filler", "parts"), [(b"x", 8000), (b"\n", 1)])
def test_a_worker_that_answers_too_much_is_lost(filler, parts):
    port = free_port()
    with started(port, 0, **CAPPED) as coordinator, connect(port) as worker:
        worker.sendall(frame(b"hello\tindex=1\thosts=2\tname=a\tproof=" + proof_for(receive(worker), b"guest") + b"\n"))
        while not receive(worker).startswith(b"survey"):
            pass
        send_parts(worker, filler, parts)
        assert "was lost" in summary_of(coordinator)


@pytest.mark.parametrize(("filler", "parts"), [(b"x", 8000), (b"\n", 127), (b"\t", 127)])
def test_a_leader_that_sends_too_much_is_lost(filler, parts):
    with socket.create_server(("127.0.0.1", 0)) as server, started(server.getsockname()[1], 1, **CAPPED) as worker:
        server.settimeout(30)
        with server.accept()[0] as coordinator:
            coordinator.sendall(frame(b"paceline-probe\tleader=a\tchallenge=a\n"))
            coordinator.sendall(frame(b"welcome\tproof=" + proof_for(receive(coordinator), b"leader") + b"\n"))
            coordinator.sendall(frame(b"result\n"))
            send_parts(coordinator, filler, parts)
            assert "was lost" in summary_of(worker)
