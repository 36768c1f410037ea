"""Hosts of a probe, on loopback."""

import json
import os
import socket
import struct
import subprocess
import time
from contextlib import contextmanager

from support import BINARY, blamed


@contextmanager
def started(port, rank, *flags, hosts=2, **options):
    place = ("--nnodes", hosts, "--node_rank", rank, "--master_addr", "127.0.0.1", "--master_port", port)
    command = [*map(str, (BINARY, "probe", "--json", "--no-torch", *place, *flags))]
    environment = {**os.environ, "NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def result_of(process):
    return json.loads(process.communicate(timeout=90)[0])


def summary_of(process):
    (finding, *_) = blamed(result_of(process))
    assert process.returncode == 1
    return f"{finding['id']}: {finding['summary']}"


def connect(port):
    for _ in range(200):
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=10)
        except ConnectionRefusedError:
            time.sleep(0.05)
    raise TimeoutError


def frame(payload):
    return struct.pack(">I", len(payload)) + payload
