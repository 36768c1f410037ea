"""One host of bench/exchange. Each way of exchanging is a job of its own, and they take turns.

A machine's speed drifts by more than the ways differ, so all jobs stay alive and each round is a short turn of each.
"""

from __future__ import annotations

import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from intervals import ratio
from ways import launcher_of

WAYS = ("auto", "stock", "fp16 hook", "PowerSGD", "8", "4", "2", "1", "ceiling", "ceiling again")
WARM_UP_STEPS = 3
STEPS_TO_SETTLE = 30


class Job:
    def __init__(self, model: str, way: str, number: int, folder: Path) -> None:
        way = way.replace(" again", "")
        self.log = folder / f"{number}.log"
        command = [*launcher_of(way, number, folder), str(Path(__file__).with_name("exchange_job.py")), model, way]
        with self.log.open("w") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)

    def take_turn(self, untimed_steps: int) -> float:
        assert self._process.stdin and self._process.stdout
        os.write(self._process.stdin.fileno(), b"%d\n" % untimed_steps)
        return float(self._process.stdout.readline() or sys.exit(self.log.read_text()))

    def end(self) -> None:
        self._process.communicate()


def main(model: str, link: str, rounds: int, ways: list[str], folder: Path) -> None:
    jobs = {way: Job(model, way, number, folder) for number, way in enumerate(ways)}
    for way, job in reversed(jobs.items()):  # So that all have started when auto measures.
        job.take_turn(STEPS_TO_SETTLE if way.startswith("auto") else WARM_UP_STEPS)
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    order = random.Random(0)
    for _ in range(rounds):
        for way in order.sample(ways, len(ways)):
            seconds[way].append(jobs[way].take_turn(1))
    for job in jobs.values():
        job.end()
    if os.environ["LAB_HOST"] == "0":
        choices = re.findall(r"Gradients cross between hosts (?:at )?([^,]+),", jobs["auto"].log.read_text())
        print(f"\n{model}, link {link}; auto chose: {', then '.join(choices)}")
        print(f"{'':16} {'ms':>6}  auto's speed over it (95% interval)")
        for way, own in seconds.items():
            print(f"{way:16} {statistics.median(own) * 1000:6.0f}  {ratio(own, seconds['auto'])}")
        for way in (way for way in ways if f"{way} again" in ways):
            print(f"{way} against itself: {ratio(seconds[way], seconds[f'{way} again'])}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        named = ["auto", *sys.argv[4:]] if sys.argv[4:] else list(WAYS)
        main(sys.argv[1], sys.argv[2], int(sys.argv[3]), named, Path(scratch))
