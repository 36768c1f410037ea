"""What only a GPU's trace shows, from traces that the tests write."""

from collections import Counter

import pytest
from support import blamed, blamed_ids, paceline, report_of
from trace_builder import GEMM, GpuTrace, job, plain_step


def diagnose(folder, *traces):
    for index, trace in enumerate(traces):
        trace.write(folder / f"{index}.json")
    return report_of("diagnose", folder)


def compare(folder, before, after):
    return report_of("compare", before.write(folder / "a.json"), after.write(folder / "b.json"))


def with_extra(extra):
    return lambda trace: (plain_step(trace), extra(trace))


def test_each_moment_has_one_part(tmp_path):
    trace = GpuTrace()
    for category, name, start, duration in [
        ("user_annotation", "ProfilerStep#1", 0, 1000),
        ("user_annotation", "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", 0, 150),
        ("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 100, 120),
        ("kernel", GEMM, 200, 300),
        ("kernel", "ncclKernel_AllReduce_RING_LL_Sum_float(ncclWorkElem)", 400, 300),
        ("gpu_user_annotation", "nccl:all_reduce", 400, 300),
        ("gpu_memcpy", "Memcpy DtoH (Device -> Pageable)", 700, 10),
        ("cpu_op", "aten::add", 750, 50),
    ]:
        trace.add(category, name, start, duration)
    (rank,) = diagnose(tmp_path, trace)["runs"][0]["ranks"]
    (step,) = rank["trace"]["steps"]
    expected = {"data": 100, "copy_to_device": 100, "forward": 300, "communication": 200, "copy_to_host": 10}
    assert {part: round(seconds * 1e6) for part, seconds in step["parts"].items() if seconds} == {
        **expected,
        "launching": 50,
        "other": 240,
    }
    assert (step["hidden_communication_seconds"], step["loader_seconds"]) == (100e-6, 150e-6)
    assert list(rank["gpu"].values()) == [300e-6, 300e-6, 100e-6, 2]


def test_kernels_of_other_libraries_communicate(tmp_path):
    operations = {
        "void dpsk::ep::internode::combine<false, 4>(int4*)": "all_to_all",
        "void deep_ep::intranode::dispatch<8, 768>(int4*)": "all_to_all",
        "void deep_ep::legacy::internode::cached_notify<false>(int)": "collective",
        "void hybrid_ep::dispatch_kernel<unsigned short>(int)": "all_to_all",
        "EpCombineIntraNodeKernel_bf16": "all_to_all",
        "nvshmemi_proxy_rma_entrypoint(void*, void*)": "collective",
        "void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)": "barrier",
        "c10d::symmetric_memory::barrier_kernel(unsigned int**, int)": "barrier",
        "void (anonymous namespace)::multimem_all_reduce_kernel<float, 16>(float*)": "all_reduce",
        "void vllm::cross_device_reduce_1stage<half, 2>(vllm::RankData*)": "all_reduce",
        "void userbuffers_fp16_sum_inplace_gpu_mc_rs<8>(int)": "reduce_scatter",
        "mscclKernel_Sum_float_Simple(ncclDevComm*)": "collective",
    }
    local = [
        "void deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)",
        "void cdpsk::ep::cub::DeviceScanKernel<int>(int*)",
        "void dpsk::gemm::fp8_gemm_kernel<128>(dpsk::ep::Config)",
        "void flash::combine<64>(Params)",
    ]
    trace = GpuTrace()
    trace.add("user_annotation", "ProfilerStep#1", 0, 2000)
    for index, name in enumerate([*operations, *local]):
        trace.add("kernel", name, 100 * index, 100)
    (rank,) = diagnose(tmp_path, trace)["runs"][0]["ranks"]
    assert rank["gpu"]["communication_seconds"] == pytest.approx(len(operations) * 100e-6)
    assert rank["gpu"]["compute_seconds"] == pytest.approx(len(local) * 100e-6)
    work = compare(tmp_path, trace, trace)["comparisons"][0]["changes"]["work"]
    calls = {each["name"]: each["other_calls"] for each in work if each["kind"] == "collective"}
    assert calls == Counter(operations.values())


def test_times_since_1970_keep_their_nanoseconds(tmp_path):
    events = (
        f'{{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":1712195495519689.{fraction},"dur":0.050}}'
        for fraction in ("001", "031", "101")
    )
    (tmp_path / "t.json").write_text(f'{{"traceEvents":[{",".join(events)}]}}')
    assert report_of("diagnose", tmp_path)["runs"][0]["ranks"][0]["gpu"]["compute_seconds"] == 130e-9


def test_a_busy_gpu_is_healthy_and_sets_the_pace_of_a_cpu_that_runs_ahead(tmp_path):
    report = diagnose(tmp_path, GpuTrace().steps(plain_step, synchronizes=False))
    assert report["verdict"] == "healthy"
    assert report["runs"][0]["step_seconds"] == pytest.approx(0.09, rel=0.01)


def test_a_wait_for_data_that_the_gpu_covers_is_no_cause(tmp_path):
    assert blamed_ids(diagnose(tmp_path, GpuTrace().steps(with_extra(lambda trace: trace.load(80_000))))) == []


@pytest.mark.parametrize(("microseconds", "ids"), [(22_000, ["input-bound"]), (10_000, [])])
def test_a_gpu_that_idles_for_data_in_a_fifth_of_the_step_is_starved(microseconds, ids, tmp_path):
    trace = GpuTrace().steps(lambda trace: (trace.load(microseconds), plain_step(trace)))
    assert blamed_ids(diagnose(tmp_path, trace)) == ids


def reads_often(trace):
    for _ in range(50):
        trace.launch(GEMM, 200)
        trace.synchronize()
        trace.wait("metrics", 300)


def launches_slowly(trace):
    for _ in range(300):
        trace.launch(GEMM, 8, cpu=30)


def blocks_on_launches(trace):
    for _ in range(30):
        trace.launch(GEMM, 1000, is_blocking=True)


def normalizes_over_ranks(trace):
    for _ in range(50):
        start = trace.cpu
        trace.launch(GEMM, 300)
        trace.all_reduce(200, values=64)
        trace.synchronize()
        trace.add("cpu_op", "SyncBatchNorm", start, trace.cpu - start)


@pytest.mark.parametrize(
    ("step", "finding"),
    [
        (reads_often, "host-sync"),
        (launches_slowly, "gpu-starved"),
        (blocks_on_launches, "debug-mode-on"),
        (normalizes_over_ranks, "sync-batchnorm"),
        (with_extra(lambda trace: trace.copy(40_000)), "device-copies"),
    ],
)
def test_the_cause_is_named_first(step, finding, tmp_path):
    assert blamed_ids(diagnose(tmp_path, GpuTrace().steps(step)))[0] == finding


@pytest.mark.parametrize(("megabytes", "is_narrow"), [(30, True), (480, False)])
def test_slow_copies_of_pinned_memory_suggest_a_narrow_link(megabytes, is_narrow, tmp_path):
    step = with_extra(lambda trace: trace.copy(40_000, "Memcpy HtoD (Pinned -> Device)", bytes=megabytes * 10**6))
    assert ("narrow-pcie" in blamed_ids(diagnose(tmp_path, GpuTrace().steps(step)))) == is_narrow


def test_identical_ranks_give_no_straggler(tmp_path):
    assert diagnose(tmp_path, *job(5000, lambda _: [0] * 4))["verdict"] == "healthy"


def test_a_late_rank_is_found_with_no_common_clock(tmp_path):
    report = diagnose(tmp_path, *job(5000, lambda _: [0, 0, 40_000, 0]))
    assert [(finding["id"], finding["ranks"]) for finding in blamed(report)] == [("slow-rank", [2])]
    assert "scan_kernel" in report["findings"][0]["summary"]
    (run,) = report["runs"]
    assert run["collectives"]["transfer_seconds"] == pytest.approx(0.005)
    assert run["collectives"]["bits_per_second"] == pytest.approx(1.5 * 100e6 * 8 / 0.005)
    assert [rank["trace"]["waiting_seconds"] for rank in run["ranks"]] == pytest.approx([0.04, 0.04, 0, 0.04])


@pytest.mark.parametrize("steps", [4, 1])
def test_ranks_that_are_late_in_turn_or_only_once_are_not_blamed(steps, tmp_path):
    traces = job(5000, lambda step: [60_000 * (rank == step) for rank in range(4)], steps=steps)
    assert blamed_ids(diagnose(tmp_path, *traces)) == ["exposed-communication"]


@pytest.mark.parametrize(
    ("transfer", "hosts", "finding"),
    [
        (100_000, 2, "slow-network"),
        (100_000, 1, "slow-gpu-link"),
        (100_000, None, "exposed-communication"),
        (1_500_000, None, "slow-network"),
        (30_000, 2, "poor-overlap"),
    ],
)
def test_long_collectives_on_every_rank(transfer, hosts, finding, tmp_path):
    assert blamed_ids(diagnose(tmp_path, *job(transfer, lambda _: [0] * 4, hosts))) == [finding]


def test_with_a_rank_missing_the_link_is_not_blamed(tmp_path):
    traces = job(1_500_000, lambda _: [0] * 4)[:3]
    assert blamed_ids(diagnose(tmp_path, *traces)) == ["exposed-communication"]


def test_added_copies_are_the_cause_and_still_fail_the_gate(tmp_path):
    slower = GpuTrace().steps(with_extra(lambda trace: [trace.copy(1200) for _ in range(10)]))
    report = compare(tmp_path, GpuTrace().steps(plain_step), slower)
    assert blamed_ids(report) == ["device-copies"]
    first = report["comparisons"][0]["changes"]["work"][0]
    assert (first["kind"], first["other_calls"]) in (("copy", 10), ("sync", 1))
    assert paceline("compare", "--fail-on", "regression", tmp_path / "a.json", tmp_path / "b.json").returncode == 1


def test_a_few_added_reads_are_the_cause(tmp_path):
    def step(reads):
        def run(trace):
            for _ in range(10):
                trace.wait("python", 500)
                trace.launch(GEMM, 1000)
                if reads:
                    trace.synchronize()

        return run

    assert blamed_ids(compare(tmp_path, GpuTrace().steps(step(False)), GpuTrace().steps(step(True)))) == ["host-sync"]


def test_a_difference_within_noise_is_called_that(tmp_path):
    def jittery(*lengths):
        lengths = iter(lengths)
        return GpuTrace().steps(lambda trace: trace.launch(GEMM, next(lengths) * 1000))

    report = compare(tmp_path, jittery(70, 130, 80, 120), jittery(90, 150, 85, 135))
    assert (report["verdict"], report["comparisons"][0]["changes"]["within_noise"]) == ("healthy", True)
    assert "within step-to-step noise" in report["summary"]


def test_other_hardware_is_said_first_and_is_no_regression(tmp_path):
    slower = GpuTrace(gpu="Tesla V100").steps(with_extra(plain_step))
    report = compare(tmp_path, GpuTrace().steps(plain_step), slower)
    assert report["summary"].startswith("The runs are not alike: GPU NVIDIA A100 against Tesla V100.")
    assert blamed_ids(report) == []


def test_kernels_match_across_releases(tmp_path):
    def adding(functor):
        name = f"void at::native::vectorized_elementwise_kernel<4, at::native::{functor}, Array<char*, 3> >(int)"
        return GpuTrace().steps(lambda trace: trace.launch(name, 1000))

    old, new = adding("BinaryFunctor<float, at::native::AddFunctor<float> >"), adding("CUDAFunctor_add<float>")
    work = compare(tmp_path, old, new)["comparisons"][0]["changes"]["work"]
    kernels = [(change["name"], change["status"]) for change in work if change["kind"] == "kernel"]
    assert kernels == [("vectorized_elementwise_kernel<add>", "noise")]
