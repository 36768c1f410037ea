"""The codecs for devices: torch ops on the CPU, and the CUDA kernels through real NVRTCs and a stand-in driver."""

import importlib.metadata
import locale

import pytest
import torch
from codec_support import CPU, assert_matches_the_cpu, codecs
from exchange_support import assert_compressed, launch
from support import BINARY

pytestmark = pytest.mark.needs_torch

DRIVER = str(BINARY.parents[1] / "lib" / "libstand_in_cuda.so")
SCENARIOS = ["plain", "several_modules"]


def nvrtc(major):
    files = importlib.metadata.files(f"nvidia-cuda-nvrtc-cu{major}")
    return str(next(file for file in files if file.name.startswith("libnvrtc.so")).locate())


class StandInKernels(codecs.CudaCodec):
    def __init__(self, major):
        super().__init__(CPU, iter(["libabsent.so", nvrtc(major)]), DRIVER)

    def _stream(self):
        return 0


def test_torch_ops_give_the_cpus_bytes():
    assert_matches_the_cpu(codecs.TorchCodec(), CPU)
    codecs.check_codec(codecs.TorchCodec(), CPU, list(codecs.VALUE_TYPES))


def test_the_kernels_source_gives_the_cpus_bytes():
    assert_matches_the_cpu(StandInKernels(12), CPU)


# Cards newer than an NVRTC get PTX, and the others machine code.
@pytest.mark.parametrize(
    ("major", "capability"),
    [*(pytest.param(11, capability, marks=pytest.mark.extended) for capability in (37, 120)), (12, 90)],
)
def test_real_nvrtc_compiles_the_kernels_and_leaves_the_locale_alone(major, capability, monkeypatch):
    monkeypatch.setenv("STAND_IN_CAPABILITY", str(capability))
    before = locale.setlocale(locale.LC_CTYPE)
    try:
        locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
        kernels = StandInKernels(major)
        assert locale.nl_langinfo(locale.CODESET) == "UTF-8"
    finally:
        locale.setlocale(locale.LC_CTYPE, before)
    codecs.check_codec(kernels, CPU, [torch.float32])


def test_a_card_older_than_nvrtc_is_named(monkeypatch):
    monkeypatch.setenv("STAND_IN_CAPABILITY", "35")
    with pytest.raises(RuntimeError, match="too new for the card"):
        StandInKernels(12)


@pytest.mark.extended
def test_kernels_that_differ_from_the_cpu_are_caught(monkeypatch):
    monkeypatch.setenv("STAND_IN_FAULT", "1")
    with pytest.raises(RuntimeError, match="differs from the CPU's at 16 bits"):
        codecs.check_codec(StandInKernels(12), CPU, [torch.float32])


def test_the_nvrtc_beside_torch_is_found():
    assert nvrtc(12) in codecs.find_nvrtcs()


@pytest.mark.parametrize(
    ("way", "ranks_by_host", "bits"),
    [("staged", [1, 1], 2), ("staged", [1, 1, 1], 8), ("chained", [1, 1], 8), ("chained", [2, 1, 1], 2)],
)
def test_the_ways_of_a_gpus_gradients_with_cpu_tensors(way, ranks_by_host, bits, tmp_path):
    outcome = launch(tmp_path, ranks_by_host, f"--compress {bits}", SCENARIOS, JOB_STAND_IN=way)
    for scenario in SCENARIOS:
        assert_compressed(outcome.agreed(scenario), bits)
