"""Imports torch once, and forks a Python process for each run of ./python, its client.

Importing and unloading torch takes 2.5 CPU-seconds in every launcher and rank, which is most of a small job's cost.
For each client the server forks a keeper. That enters the client's namespaces, forks the process that runs the script,
passes on signals, and returns the status. The process takes the client's streams, folder, CPUs and variables, so
torchrun, gloo and the agent all run as usual. It differs from a fresh Python in that:

- its parent is the keeper, and the bottom frames of its stack are this file's;
- torch and torch._dynamo were imported before its variables were set and before the agent started;
- it ends after its atexit functions, without unloading modules or libraries.

The argument is the descriptor of a listening socket. The server ends with its standard input. It runs on Python 3.8.
"""

import array
import ast
import atexit
import contextlib
import ctypes
import gc
import importlib
import importlib.machinery
import os
import runpy
import select
import signal
import socket
import struct
import sys
import threading
import time
import types
from pathlib import Path

PRELOADED = ("torch", "torch._dynamo", "torch.distributed.run", "torch.profiler")
NAMESPACES = ("user", "net", "uts", "pid", "mnt")  # The first grants the right to enter the others.
TICK_SECONDS = 0.05
ZOMBIE_SECONDS = 0.1  # As under torchrun. The watchdog reads a rank's status before its parent collects it.


def preload():
    for name in PRELOADED:
        with contextlib.suppress(ModuleNotFoundError):  # Old releases have no _dynamo.
            importlib.import_module(name)
    gc.freeze()  # Or each child's first collection copies the whole heap.


def serve(listener):
    """Returns in each keeper, with its client's connection."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        if "torch" not in sys.modules:
            preload()
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            return connection
        connection.close()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def receive_request(connection):
    """Returns the client's arguments, variables and streams."""
    streams = array.array("i")
    data, ((_, _, descriptors),), _, _ = connection.recvmsg(1, socket.CMSG_SPACE(3 * streams.itemsize))
    streams.frombytes(descriptors)
    # Signals follow the line, so nothing is read ahead.
    data += connection.recv(connection.recv(1 << 20, socket.MSG_PEEK).index(b"\n") + 1)
    return (*ast.literal_eval(data.decode()), streams)


def enter_place_of(connection):
    """Takes the client's CPUs, namespaces and folder."""
    pid, _, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    os.sched_setaffinity(0, os.sched_getaffinity(pid))
    folder = Path(f"/proc/{pid}/cwd").resolve()
    theirs = [Path(f"/proc/{pid}/ns/{kind}") for kind in NAMESPACES]
    # All are opened first, since the client's mounts have another /proc.
    for namespace in [path.open() for path in theirs if not path.samefile(f"/proc/self/ns/{path.name}")]:
        with namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) != 0:
                raise OSError(ctypes.get_errno(), f"cannot enter {namespace.name}")
    os.chdir(folder)


def keep(pid, connection):
    """Passes on the client's signals until the process ends. If the client is killed, so is the process."""
    with contextlib.suppress(ConnectionError):
        while not (end := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
            if select.select([connection], [], [], TICK_SECONDS)[0]:
                os.kill(pid, (connection.recv(1) or [signal.SIGKILL])[0])
                time.sleep(TICK_SECONDS)
        connection.send(b"%d" % (end.si_status if end.si_code == os.CLD_EXITED else -end.si_status))
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    time.sleep(ZOMBIE_SECONDS)
    os.waitpid(pid, 0)
    os._exit(0)


class LoadedTorch:
    """Answers one more `import torch` with the module that is there, since that import is what starts the agent."""

    def __init__(self):
        self._torch = sys.modules.pop("torch")
        self._spec = self._torch.__spec__

    def find_spec(self, name, _path=None, _target=None):
        return importlib.machinery.ModuleSpec(name, self) if name == "torch" else None

    def create_module(self, _spec):
        return self._torch

    def exec_module(self, module):
        module.__spec__ = self._spec
        sys.meta_path.remove(self)


def start_up(arguments, variables, streams):
    """Does what a fresh Python does before its script, and what importing torch would."""
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(variables, PYTHON_EXEC=arguments[0])  # With which torchrun starts its ranks.
    sys.argv[:] = arguments[2:] if arguments[1] == "-u" else arguments[1:]
    sys.path[:1] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))

    sys.meta_path.insert(0, LoadedTorch())
    sys.modules.pop("sitecustomize", None)
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module("sitecustomize")
    sys.path.insert(0, str(Path.cwd() if sys.argv[0] == "-m" else Path(sys.argv[0]).resolve().parent))
    torch = importlib.import_module("torch")
    torch.seed()
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", len(os.sched_getaffinity(0)))))


def run_script():
    """Returns its exit status."""
    try:
        if sys.argv[0] == "-m":
            del sys.argv[0]
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            script = sys.modules["__main__"] = types.ModuleType("__main__")
            script.__file__ = str(Path(sys.argv[0]).absolute())
            exec(compile(Path(script.__file__).read_bytes(), script.__file__, "exec"), vars(script))
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return leaving.code or 0
        print(leaving.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.last_value = error.with_traceback(error.__traceback__.tb_next)
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def main():
    connection = serve(socket.socket(fileno=int(sys.argv[1])))
    arguments, variables, streams = receive_request(connection)
    try:
        enter_place_of(connection)
    except FileNotFoundError:  # The client has been killed.
        os._exit(0)
    if pid := os.fork():
        for stream in streams:
            os.close(stream)
        keep(pid, connection)
    connection.close()
    start_up(arguments, variables, streams)
    status = run_script()
    threading._shutdown()
    atexit._run_exitfuncs()
    os._exit(status)


main()
