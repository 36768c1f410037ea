"""One host of bench/quality. Trains under each way in turn, and compares each seed's result with stock DDP's."""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from intervals import mean_and_margin
from ways import launcher_of

Curve = list[tuple[float, float]]  # Seconds of training, and the held-out figure.


def train(way: str, number: int, given: argparse.Namespace) -> tuple[list[Curve], str]:
    """Returns a curve for each seed, and what Paceline chose."""
    script = Path(__file__).with_name("finetune_job.py" if given.model == "distilgpt2" else "quality_job.py")
    with tempfile.TemporaryDirectory() as folder:
        command = [*launcher_of(way, number, Path(folder)), str(script), given.model, way, given.seeds, given.length]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    choices = re.findall(r"Gradients cross between hosts (?:at )?([^,]+),", done.stderr)
    errors = re.findall(r"The codec's error was (\S+)", done.stderr)
    remark = ", then ".join(choices if way == "auto" else []) + "".join(f" (error {each})" for each in errors)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("[[")], remark


def describe(curves: list[Curve], stock: list[Curve], is_loss: bool) -> str:
    pairs = [(own[-1][1], exact[-1][1]) for own, exact in zip(curves, stock)]
    changes = [100 * (own / exact - 1) if is_loss else own - exact for own, exact in pairs]
    unit = "%" if is_loss else " points"
    text = f"{statistics.mean(own for own, _ in pairs):.4f}, {statistics.mean(changes):+.2f}{unit}"
    margin = f" +- {mean_and_margin(changes)[1]:.2f}" if len(changes) > 1 else ""
    return f"{text}{margin}, in {statistics.mean(curve[-1][0] for curve in curves):.0f} s"


def plot(curves: dict[str, list[Curve]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="tight")
    axes = figure.subplots()
    for way, (curve, *_) in curves.items():
        is_ours = way == "auto" or way.isdigit()
        label = f"--compress {way}" if is_ours else "no exchange" if way == "ceiling" else way
        axes.plot(*zip(*curve), "-" if is_ours else "--", label=label)
    axes.set(xlabel="seconds of training", ylabel="held-out loss")
    axes.legend(fontsize="small", ncols=2)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=("transformer", "cnn", "fsdp", "distilgpt2"))
    parser.add_argument("ways", nargs="+", help="beside stock")
    parser.add_argument("--seeds", default="5")
    parser.add_argument("--length", default="800", help="steps; or seconds, as in 40s")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="the first seed's loss against its time")
    given = parser.parse_args()
    speaks = os.environ["LAB_HOST"] == "0"
    curves = {}
    for number, way in enumerate(["stock", *given.ways]):
        curves[way], remark = train(way, number, given)
        if speaks:
            result = describe(curves[way], curves["stock"], given.model != "cnn")
            print(f"{given.model}, {os.environ['LAB_HOSTS']} hosts, {way:10} {result} {remark}", flush=True)
    if speaks and given.plot:
        plot(curves, given.plot)


if __name__ == "__main__":
    main()
