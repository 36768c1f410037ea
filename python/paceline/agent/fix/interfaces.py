"""Sets NCCL's and gloo's interface to the one that reaches the master, if their default reaches no other host."""

from __future__ import annotations

import ctypes
import os
from typing import Any

from ..group import master_of
from ..native import LIBRARY_PATH
from .messages import Messages


def fix_interfaces(given: dict[str, Any], messages: Messages) -> None:
    """`given` holds the arguments of init_process_group."""
    master = master_of(given).rpartition(":")[0]
    is_one_host = os.environ.get("LOCAL_WORLD_SIZE", "") == os.environ.get("WORLD_SIZE")
    if not master or is_one_host or master in ("localhost", "::1") or master.startswith("127."):
        return
    for variable, library in (("NCCL_SOCKET_IFNAME", "NCCL"), ("GLOO_SOCKET_IFNAME", "gloo")):
        if library == "NCCL" and given.get("backend") == "gloo":
            continue
        answer = ctypes.create_string_buffer(512)
        ctypes.CDLL(LIBRARY_PATH).paceline_fix_interface(master.encode(), library == "NCCL", answer, len(answer))
        value, _, replaced = answer.value.decode(errors="replace").partition("\n")
        if value:
            os.environ[variable] = value
            messages.say(
                f"Set {variable}={value} on {os.uname().nodename}, where {library} would have picked {replaced}."
            )
