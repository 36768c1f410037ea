"""The codecs for devices: torch ops on the CPU, the CUDA kernels through real NVRTCs and a stand-in driver, and both on
a GPU where there is one."""

import importlib
import importlib.metadata
import itertools
import locale

import pytest
import torch
from exchange_support import ROUNDING, assert_compressed, launch
from paceline._installation import load_agent
from support import BINARY, TORCHRUN

pytestmark = pytest.mark.needs_torch

codecs = importlib.import_module(load_agent().__name__ + ".fix.codecs")
CPU = torch.device("cpu")
DRIVER = str(BINARY.parents[1] / "lib" / "libstand_in_cuda.so")
SCENARIOS = ["plain", "several_modules", "bucket_view", "unused_parameters", "sync_batch_norm"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def nvrtc(major):
    files = importlib.metadata.files(f"nvidia-cuda-nvrtc-cu{major}")
    return str(next(file for file in files if file.name.startswith("libnvrtc.so")).locate())


class StandInKernels(codecs.CudaCodec):
    def __init__(self, major):
        super().__init__(CPU, iter(["libabsent.so", nvrtc(major)]), DRIVER)

    def _stream(self):
        return 0


def assert_matches_the_cpu(codec, device):
    generator = torch.Generator().manual_seed(0)
    for dtype, bits, shards in itertools.product(codecs.VALUE_TYPES, (4, 6, 8, 16), (1, 3)):
        sizes = (*torch.randint(1, 9000, (4,), generator=generator).tolist(), 4096)
        exponents = torch.randint(-150, 128, (sum(sizes) // 100 + 1,), generator=generator).repeat_interleave(100)
        values = torch.randn(sum(sizes), generator=generator) * torch.exp2(exponents[: sum(sizes)].float())
        for awkward in (0, float("inf"), float("nan"), 1e-42):
            values[torch.randint(len(values), (5,), generator=generator)] = awkward
        results = []
        for each, where in ((codec, device), (codecs.NativeCodec(), CPU)):
            own, outputs = values.to(dtype).to(where, copy=True), []
            for shard in codecs.cut_into_shards(sizes, bits, shards, where):
                wires = torch.zeros(2, shard.wire_bytes, dtype=torch.uint8, device=where)
                for seed, wire in zip((7, 2**32 - 1), wires, strict=True):
                    each.encode(shard, own[shard.begin : shard.end], seed, wire)
                each.decode_sum(shard, wires, 0.3, own[shard.begin : shard.end])
                outputs.append(wires.cpu())
            results.append([*outputs, own.cpu().float().nan_to_num(nan=-1.0)])
        assert all(map(torch.equal, *results)), (dtype, bits, sizes)


def test_torch_ops_give_the_cpus_bytes():
    assert_matches_the_cpu(codecs.TorchCodec(), CPU)
    codecs.check_codec(codecs.TorchCodec(), CPU, list(codecs.VALUE_TYPES))


def test_the_kernels_source_gives_the_cpus_bytes():
    assert_matches_the_cpu(StandInKernels(12), CPU)


# Cards newer than an NVRTC get PTX, and the others machine code.
@pytest.mark.parametrize(("major", "capability"), [(11, 37), (11, 61), (11, 86), (11, 120), (12, 75), (12, 90)])
def test_real_nvrtc_compiles_the_kernels(major, capability, monkeypatch):
    monkeypatch.setenv("STAND_IN_CAPABILITY", str(capability))
    codecs.check_codec(StandInKernels(major), CPU, [torch.float32])


@pytest.mark.parametrize("major", [11, 12])
def test_compiling_leaves_the_locale_alone(major):
    before = locale.setlocale(locale.LC_CTYPE)
    try:
        locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
        StandInKernels(major)
        assert locale.nl_langinfo(locale.CODESET) == "UTF-8"
    finally:
        locale.setlocale(locale.LC_CTYPE, before)


def test_a_card_older_than_nvrtc_is_named(monkeypatch):
    monkeypatch.setenv("STAND_IN_CAPABILITY", "35")
    with pytest.raises(RuntimeError, match="too new for the card"):
        StandInKernels(12)


def test_kernels_that_differ_from_the_cpu_are_caught(monkeypatch):
    monkeypatch.setenv("STAND_IN_FAULT", "1")
    with pytest.raises(RuntimeError, match="differs from the CPU's at 4 bits"):
        codecs.check_codec(StandInKernels(12), CPU, [torch.float32])


def test_the_nvrtc_beside_torch_is_found():
    assert nvrtc(12) in codecs.find_nvrtcs()


@pytest.mark.parametrize(
    ("way", "ranks_by_host"), [("staged", [1, 1]), ("staged", [1, 1, 1]), ("chained", [1, 1]), ("chained", [2, 1, 1])]
)
def test_the_ways_of_a_gpus_gradients_with_cpu_tensors(way, ranks_by_host, tmp_path):
    outcome = launch(tmp_path, ranks_by_host, "--compress 8", SCENARIOS[:2], JOB_STAND_IN=way)
    for scenario in SCENARIOS[:2]:
        assert_compressed(outcome.agreed(scenario), 8)


@needs_gpu
def test_the_codecs_on_a_gpu():
    device = torch.device("cuda", 0)
    assert_matches_the_cpu(codecs.TorchCodec(), device)
    assert_matches_the_cpu(codecs.CudaCodec(device, codecs.find_nvrtcs()), device)


@needs_gpu
@pytest.mark.parametrize(
    ("backend", "ranks_by_host"),
    [
        *(("gloo", ranks) for ranks in ([1, 1], [2, 1, 1])),
        *(("nccl", ranks) for ranks in ([1, 1], [1, 1, 1], [2, 2], [2, 1, 1])),
    ],
)
def test_gradients_on_a_gpu(backend, ranks_by_host, tmp_path):
    variables = {"JOB_DEVICE": "cuda:0", "JOB_BACKEND": backend}
    scenarios = [*SCENARIOS, "overflow", "float64"]
    outcome = launch(tmp_path, ranks_by_host, "--compress 8", scenarios, TORCHRUN, **variables)
    assert outcome.agreed("float64")["error"] < ROUNDING
    assert "falls back" not in outcome.stderr[0]
    assert outcome.agreed("overflow")["skipped"] == [3]
    for scenario in SCENARIOS:
        assert_compressed(outcome.agreed(scenario), 8)
