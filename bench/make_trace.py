"""Writes made-up traces of a DDP job on GPUs, in the profiler's layout. Usage: FOLDER RANKS MEGABYTES_EACH"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Iterator

LAYERS = 150
LAYER_MICROSECONDS = 200
STEP_MICROSECONDS = (LAYERS + 10) * LAYER_MICROSECONDS
OPERATORS = ("conv2d", "batch_norm", "relu_", "add_", "linear", "mul", "layer_norm")

HEADER = """{
  "schemaVersion": 1,
  "deviceProperties": [{"id": 0, "name": "NVIDIA A100"}],
  "distributedInfo": {"backend": "nccl", "rank": %d, "world_size": %d},
  "traceEvents": ["""
SPAN = """
  {
    "ph": "X", "cat": "%s", "name": "%s", "pid": %d, "tid": %d,
    "ts": %d.125, "dur": %d.5,
    "args": {
      "External id": %d, %s
    }
  },"""
FLOW = """
  {
    "ph": "%s", "id": %d, "pid": %d, "tid": %d, "ts": %d.125,
    "cat": "ac2g", "name": "ac2g"
  },"""
LAST = """
  {"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": 1}
  ]
}
"""
SHAPES = '"Input Dims": [[32, 64, 56, 56], [64], []], "Input type": ["float", "float", "Scalar"], "Ev Idx": 1'
GRID = '"device": 0, "context": 1, "registers per thread": 32, "grid": [392, 1, 1], "block": [128, 1, 1]'


def layers(steps: int) -> Iterator[tuple[int, int, int]]:
    """Yields each one's number in the trace, its number in the step, and its start."""
    for number in range(steps * LAYERS):
        step, layer = divmod(number, LAYERS)
        yield number + 1, layer, 10**9 + step * STEP_MICROSECONDS + layer * LAYER_MICROSECONDS + 10


def events(steps: int) -> Iterator[str]:
    """The CPU's operators come first, and then the device's work, as in real files."""
    for number, layer, start in layers(steps):
        if layer == 0:
            step = f"ProfilerStep#{number // LAYERS}"
            yield SPAN % ("user_annotation", step, 9, 9, start - 10, STEP_MICROSECONDS - 1, number, '"Ev Idx": 1')
        name = "nccl:all_reduce" if layer % 30 == 29 else "aten::" + OPERATORS[layer % len(OPERATORS)]
        yield SPAN % ("cpu_op", name, 9, 9, start, 100, number, SHAPES)
        for inner, offset in (("aten::empty", 5), ("aten::view", 15), ("aten::as_strided", 25)):
            yield SPAN % ("cpu_op", inner, 9, 9, start + offset, 5, number, SHAPES)
    for number, layer, start in layers(steps):
        name, stream = f"void at::native::elementwise_kernel<128, 2, at::native::Op{layer}Functor<float> >(int)", 7
        if layer % 30 == 29:
            name, stream = "ncclKernel_AllReduce_RING_LL_Sum_float(ncclWorkElem)", 20
        link = f'"correlation": {number}'
        yield SPAN % ("kernel", name, 0, stream, start + 70, 180, number, f'"stream": {stream}, {link}, {GRID}')
        yield FLOW % ("f", number, 0, stream, start + 70)
        yield SPAN % ("cuda_runtime", "cudaLaunchKernel", 9, 9, start + 50, 10, number, f'"cbid": 211, {link}')
        yield FLOW % ("s", number, 9, 9, start + 50)


def main(folder: Path, ranks: int, megabytes: float) -> None:
    folder.mkdir(parents=True)
    steps = max(1, round(megabytes * 1e6 / sum(map(len, events(1)))))
    shared = ["".join(events(steps))] if ranks > 1 else None
    for rank in range(ranks):
        with (folder / f"rank{rank}.json").open("w") as file:
            file.write(HEADER % (rank, ranks))
            file.writelines(shared or events(steps))
            file.write(LAST)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
