"""Writes recordings of any length and pace, for what a real job would take too long or be too noisy to show."""

import random


def line(kind, **fields):
    return "\t".join([kind, *(f"{key}={value}" for key, value in fields.items())]) + "\n"


def step_line(index, work, count=1, rest=0.0, **more):
    """Of steps that compute for `work` seconds each. Of the further fields, `exposed_ms` lengthens them."""
    wall = 1000 * (count * work + rest) + more.get("exposed_ms", 0)
    times = {"wall_ms": wall, "forward_ms": 400 * count * work, "backward_ms": 600 * count * work}
    counts = {"batches": count, "backwards": count, "updates": count}
    summed = {"count": count} if count > 1 else {}
    return line("step", index=index, **summed, **{key: f"{ms:.3f}" for key, ms in times.items()}, **counts, **more)


def write_recording(folder, lines, rank=0, size=1, status=0, **notes):
    """With the status None, the job has not ended."""
    folder.mkdir(parents=True, exist_ok=True)
    head = line("paceline-recording", version=1, launch=folder.name, process=f"{folder.name}-{rank}", host="a", pid=7)
    group = {"rank": rank, "group_size": size, "job": folder.name, "ddp_modules": 1} if size > 1 else {}
    notes = {"script": "train.py", "parameters": 1000, "batch_size": 8, "startup_seconds": 2, **group, **notes}
    end = "" if status is None else line("end", status=status, command_status=status)
    path = folder / f"rank-{rank}.paceline"
    with path.open("w") as file:
        file.writelines([head, line("note", **notes)])
        file.writelines(lines)
        file.write(end)
    return path


def noisy_steps(seed, seconds, steps=100, noise=0.05, **more):
    rng = random.Random(seed)
    return [step_line(index, seconds * rng.lognormvariate(0, noise), **more) for index in range(steps)]
