"""Runs the tests side by side, and serves tests/warm/python. docs/architecture.md describes the markers."""

import contextlib
import fcntl
import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import PYTHON, ROOT

SOCKET_VARIABLE = "WARM_PYTHON_SOCKET"


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="leave out the heavy tests, and those of torch or a browser")
    parser.addoption("--extended", action="store_true", help="add the slow variants that CI has no time for")
    parser.addoption("--refresh", action="store_true", help="store each case's output instead of comparing it")


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # A worker inherits the variables.
        return
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="paceline-tests-"))
    os.environ[SOCKET_VARIABLE] = f"{folder}/python"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(os.environ[SOCKET_VARIABLE])
        listener.listen(socket.SOMAXCONN)
        server = [PYTHON, "-u", ROOT / "tests" / "warm" / "server.py", str(listener.fileno())]
        # The kernel shares time among sessions first. In ours, a build could hold up a rank for a stall timeout.
        options = {"stdin": subprocess.PIPE, "pass_fds": [listener.fileno()], "start_new_session": True}
        stack.enter_context(subprocess.Popen(server, **options))


def pytest_ignore_collect(collection_path, config):
    if config.option.fast and collection_path.match("test_*.py"):
        return bool(re.search(r"^import torch", collection_path.read_text(), re.M)) or None
    return None


def is_alone(item):
    return item.get_closest_marker("alone") is not None


def stops_the_others(item):
    """--fast keeps the tests that run alone apart only from each other. Its few have wide margins."""
    return is_alone(item) and not item.config.option.fast


def is_fast(item):
    return not any(map(item.get_closest_marker, ("needs_torch", "heavy"))) and "browser" not in item.fixturenames


def is_chosen(item):
    option = item.config.option
    return (is_fast(item) or not option.fast) and (option.extended or not item.get_closest_marker("extended"))


def group_of(item):
    """Tests that share a module's fixture go to one worker, so that it is made once. So do all that run alone."""
    if is_alone(item):
        return "alone"
    for name, definitions in item._fixtureinfo.name2fixturedefs.items():
        if definitions[-1].scope == "module":
            index = item.callspec.indices[name] if definitions[-1].params else ""
            return f"{item.path.stem}.{name}{index}"
    return None


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(item)])
    items[:] = filter(is_chosen, items)
    for item in items:
        if group := group_of(item):
            item.add_marker(pytest.mark.xdist_group(group))
    yield
    # The short tests come after the long ones, so that the workers finish together.
    items.sort(key=lambda item: (stops_the_others(item), not is_alone(item) and is_fast(item)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """The lock also covers the fixtures that the test sets up."""
    with Path(os.environ[SOCKET_VARIABLE]).with_name("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if stops_the_others(item) else fcntl.LOCK_SH)
        return (yield)
