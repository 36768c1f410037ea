import contextlib
import functools
import json
import os
import random
import resource
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CASES = ROOT / "tests" / "cases"
BINARY = Path(os.environ.get("PACELINE", ROOT / "build" / "bin" / "paceline"))


@functools.cache
def validator():
    """The published schema allows for later keys. The program itself must print none that it lacks."""
    import jsonschema_rs  # Not above, since scripts/gpu-check uses this file and needs only torch.

    schema = json.loads((ROOT / "python" / "paceline" / "report.schema.json").read_text())
    for definition in schema["$defs"].values():
        definition["additionalProperties"] = False
    return jsonschema_rs.Draft202012Validator(schema)


def paceline(*arguments, **options):
    options.setdefault("timeout", 60)
    return subprocess.run([BINARY, *map(str, arguments)], capture_output=True, check=False, **options)


def capped():
    """Options that give a process 1 GB of memory and a minute of processor time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    return {"preexec_fn": cap, "timeout": 180}


def report_of(*arguments, **options):
    done = paceline(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    if arguments[0] != "explain":
        validator().validate(report)
    return report


def blamed(report):
    return [finding for finding in report["findings"] if finding["confidence"] != "harmless"]


def blamed_ids(report):
    return [finding["id"] for finding in blamed(report)]


LAB = ROOT / "scripts" / "lab"
RECORDINGS = ROOT / "tests" / "recordings"
DEEPSPEED = str(ROOT / ".venv" / "deepspeed")  # For PYTHONPATH.
JOBS = ROOT / "tests" / "jobs"
# The Python of the jobs, which scripts/test-old-stack replaces.
PYTHON = os.environ.get("JOB_PYTHON", sys.executable)
TORCHRUN = (PYTHON, "-m", "torch.distributed.run")
TWO_RANKS = (*TORCHRUN, "--standalone", "--nproc_per_node=2")
# The same, forked from a Python that has imported torch. Use these unless a test is about how a process starts or ends.
WARM_PYTHON = ROOT / "tests" / "warm" / "python"
WARM_TORCHRUN = (WARM_PYTHON, *TORCHRUN[1:])
WARM_TWO_RANKS = (WARM_PYTHON, *TWO_RANKS[1:])
_CLAIMS = []


def free_port():
    """One below those that the kernel hands out, and that no other test can get while this process lives."""
    for port in random.sample(range(20000, 29000), 100):
        with contextlib.suppress(OSError), socket.socket() as holder:
            _CLAIMS.append(socket.socket(socket.AF_UNIX))
            _CLAIMS[-1].bind(f"\0paceline-test-port-{port}")
            holder.bind(("", port))
            return port
    raise OSError("no port is free")


def succeed(*command, **options):
    options.setdefault("timeout", 240)
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"status {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def record(folder, *command, flags=(), **options):
    """Returns the finished process and the report on its recording."""
    done = succeed(BINARY, "run", "--out", folder / "out", *flags, "--", *command, cwd=folder, **options)
    assert "Training goes on" not in done.stderr
    return done, report_of("diagnose", folder / "out")


def recorded_steps(folder):
    """The step records of each file, as dictionaries of text."""
    return [
        [dict(field.split("=") for field in line.split("\t")[1:]) for line in lines if line.startswith("step\t")]
        for lines in (path.read_text().splitlines() for path in sorted(folder.rglob("*.paceline")))
    ]
