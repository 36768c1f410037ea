"""Writes small traces of a GPU job in the profiler's format. Times are microseconds."""

import itertools
import json

NCCL_KERNEL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*, unsigned long, ncclWork*)"
GEMM = "void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_128x128>(cutlass_80_tensorop_s1688gemm_128x128::Params)"


class GpuTrace:
    """The CPU and the GPU each have a clock: work is launched on the first, and queues on the second."""

    def __init__(self, rank=0, world_size=1, gpu="NVIDIA A100", host=None, start=1000):
        self.header = {"schemaVersion": 1, "deviceProperties": [{"id": 0, "name": gpu}]}
        if world_size > 1:
            self.header["distributedInfo"] = {"backend": "nccl", "rank": rank, "world_size": world_size}
        if host:
            self.header["host_name"] = host
        self.events = []
        self.cpu = self.gpu = start
        self._links = itertools.count(1)

    def add(self, category, name, start, duration, thread=1, **arguments):
        on_device = category in ("kernel", "gpu_memcpy")
        place = {"pid": 0 if on_device else 100, "tid": thread}
        self.events.append({"ph": "X", "cat": category, "name": name, **place, "ts": start, "dur": duration})
        self.events[-1]["args"] = arguments

    def launch(self, name, duration, operator="aten::mm", cpu=10, category="kernel", is_blocking=False, **arguments):
        link = next(self._links)
        start = max(self.gpu, self.cpu + 5)
        self.gpu = start + duration
        cpu = self.gpu - self.cpu + 2 if is_blocking else cpu
        self.add("cpu_op", operator, self.cpu, cpu)
        self.add("cuda_runtime", "cudaLaunchKernel", self.cpu + 1, cpu - 2, correlation=link)
        self.add(category, name, start, duration, thread=7, correlation=link, **arguments)
        self.cpu += cpu

    def backward(self, duration):
        self.launch(GEMM, duration, "autograd::engine::evaluate_function: MmBackward0")

    def all_reduce(self, duration, values=25_000_000):
        sizes = {"Collective name": "allreduce", "In msg nelems": values, "dtype": "Float", "Process Group Name": "0"}
        self.launch(NCCL_KERNEL, duration, "nccl:all_reduce", **sizes)

    def copy(self, duration, name="Memcpy HtoD (Pageable -> Device)", **arguments):
        self.launch(name, duration, "aten::copy_", category="gpu_memcpy", **arguments)

    def wait(self, name, duration):
        self.add("user_annotation", name, self.cpu, duration)
        self.cpu += duration

    def load(self, duration):
        self.wait("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", duration)

    def synchronize(self):
        self.add("cuda_runtime", "cudaStreamSynchronize", self.cpu, max(self.gpu - self.cpu, 1))
        self.cpu = max(self.gpu, self.cpu + 1)

    def steps(self, step, count=4, synchronizes=True, first=1):
        for number in range(first, first + count):
            start = self.cpu
            step(self)
            if synchronizes:
                self.synchronize()
            self.add("user_annotation", f"ProfilerStep#{number}", start, self.cpu - start)
        return self

    def text(self, **options):
        return json.dumps({**self.header, "traceEvents": self.events, "traceName": "t"}, **options)

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text(indent=1))
        return path


def plain_step(trace):
    trace.load(100)
    trace.launch(GEMM, 30_000)
    trace.backward(60_000)


def job(transfer, lags, hosts=None, steps=4):
    """`lags` gives each rank's extra work in a step. The hosts' clocks are hours apart."""
    traces = []
    for rank in range(4):
        numbers = iter(range(steps))

        def step(trace, rank=rank, numbers=numbers):
            lag = lags(next(numbers))
            plain_step(trace)
            trace.launch("scan_kernel", lag[rank] + 1)
            trace.all_reduce(transfer + max(lag) - lag[rank])

        host = hosts and f"host{rank % hosts}"
        traces.append(GpuTrace(rank, 4, host=host, start=1 + rank * 10**10).steps(step, steps))
    return traces
