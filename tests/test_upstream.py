"""Variants of what NCCL, torch and the trainers print. tests/cases/upstream has one whole input of each kind."""

import json

import pytest
from support import CASES, blamed, blamed_ids, report_of

TWO_HOSTS = "torchrun --nnodes=2 --node_rank=0 --nproc_per_node=1 --master_addr=192.0.2.21 train.py\n"
STEPS = "".join(f"step={step} loss=3.1 time=1.0s\n" for step in range(10, 110, 10))
INFO = "gpu-a:51:57 [0] NCCL INFO "
WARN = "gpu-a:51:57 [0] misc/ibvwrap.cc:120 NCCL WARN "


def diagnose(text, *flags):
    return report_of("diagnose", "-", *flags, input=text.encode())


def finding_of(report, finding_id):
    (finding,) = [finding for finding in report["findings"] if finding["id"] == finding_id]
    return finding


def waits_for_id(rank, index, key="0", error="Socket Timeout", verb="retrieving"):
    label = "" if rank is None else f"[rank{rank}]: "
    return (
        f"{label}RuntimeError: [{index}] is setting up NCCL communicator and {verb} ncclUniqueId from [0] via c10d "
        f"key-value store by key '{key}', but store->get('{key}') got error: {error}\n"
    )


@pytest.mark.parametrize(
    ("waiters", "ranks", "confidence"),
    [
        ([(3, 3)], [0], "cause"),
        ([(None, 2, "0", "Socket Timeout", "retreiving")], [0], "cause"),
        ([(3, 1), (5, 2), (7, 3)], [1], "cause"),
        ([(1, 1), (2, 2), (5, 1), (6, 2)], [0, 4], "cause"),
        ([(3, 3, "2:3")], [2], "cause"),
        ([(None, 3, "2:3")], [2], "cause"),
        ([(6, 1)], [], "suspect"),
        ([(None, 1, "0", "wait timeout after 600000ms, keys: /default_pg/3//cuda//0")], [], "suspect"),
    ],
)
def test_the_rank_that_owes_the_unique_id(waiters, ranks, confidence):
    finding = finding_of(diagnose("".join(waits_for_id(*waiter) for waiter in waiters)), "stuck-rank")
    assert (finding["ranks"], finding["confidence"]) == (ranks, confidence)


def test_a_lost_store_blames_no_root_of_a_subgroup():
    text = "".join(waits_for_id(4 + index, index, error="Connection reset by peer") for index in (1, 2, 3))
    assert "stuck-rank" not in blamed_ids(diagnose(text))


UNUSABLE_CARD = f"{WARN}Call to ibv_open_device failed\n{WARN}NET/IB : Unable to open device mlx5_0\n"


@pytest.mark.parametrize(("network", "ids"), [("Socket", ["socket-fallback"]), ("IB", [])])
def test_nccl_goes_on_without_a_card_that_it_cannot_open(network, ids):
    report = diagnose(f"{TWO_HOSTS}{UNUSABLE_CARD}{INFO}Using network {network}\n")
    assert blamed_ids(report) == ids and report["runs"][0]["outcome"] == "unknown"


@pytest.mark.parametrize(("is_given_up", "ids"), [(False, []), (True, ["rdma-misconfigured"])])
def test_a_verbs_call_that_is_retried(is_given_up, ids):
    failure = "Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_0:1"
    text = f"{TWO_HOSTS}{INFO}Using network IB\n{INFO}{failure}, retrying 1/34 after 100 msec of sleep\n"
    assert blamed_ids(diagnose(text + (f"{WARN}{failure}\n" if is_given_up else ""))) == ids


@pytest.mark.parametrize(("version", "sets_gid"), [("2.18.1", True), ("2.27.5", False)])
def test_the_gid_is_set_only_for_an_old_nccl(version, sets_gid):
    text = f"{TWO_HOSTS}{INFO}NCCL version {version}\n{WARN}Call to ibv_modify_qp failed with error Invalid argument\n"
    assert ("NCCL_IB_GID_INDEX" in json.dumps(blamed(diagnose(text))[0]["fix"])) == sets_gid


@pytest.mark.parametrize(
    ("lines", "sent"),
    [
        ("Total params: 200,000,000", "800 MB"),
        ("Frozen params: 900,000,000\nTotal params: 1,100,000,000\nlearnable params: 200M", "800 MB"),
        ("model params: 7.6B\nnon_trainable_params = 7,400,000,000\ntrainable_params = 200,000,000", "800 MB"),
        ("Instantiating GPT2LMHeadModel model under default dtype torch.float16.\nTotal params: 400M", "800 MB"),
        ("Will use torch_dtype=torch.bfloat16 as defined in model's config object\nTotal params: 400M", "800 MB"),
        (
            "Will use dtype=torch.bfloat16 as defined in model's config object\n"
            "trainable params: 200,000,000 || all params: 8,000,000,000 || trainable%: 2.5000",
            "800 MB",
        ),
        (
            "Will use dtype=torch.bfloat16 as defined in model's config object\n"
            "Upcasting trainable params to float32.\nTotal params: 200M",
            "800 MB",
        ),
        ("Fine-tuning method: LoRA\nTotal params: 200M", None),
    ],
)
def test_the_bytes_of_the_gradients(lines, sent):
    report = diagnose(f"{TWO_HOSTS}{lines}\n{STEPS}", "--link", "8gbit")
    assert blamed_ids(report) == (["slow-network"] if sent else [])
    assert sent is None or f"put {sent} on the link" in blamed(report)[0]["summary"]


@pytest.mark.parametrize(
    ("algorithm", "hosts", "sent"),
    [("Tree", 2, "600 MB"), ("'ring;allreduce:tree'", 3, "900 MB"), ("tree", 8, "1.2 GB"), ("Ring,Tree", 2, "1.05 GB")],
)
def test_the_bytes_of_a_tree(algorithm, hosts, sent):
    text = f"NCCL_ALGO={algorithm} torchrun --nnodes={hosts} --nproc_per_node=4 train.py\n{STEPS}"
    report = diagnose(text, "--params", "150M", "--link", f"{8 if hosts == 8 else 7}gbit", "--step", "1.3s")
    assert f"put {sent} on the link" in finding_of(report, "slow-network")["summary"]


def logged_steps(*calls):
    lines = [
        f"{INFO}{name}: opCount {step * len(calls) + index:x} sendbuff 0x1 recvbuff 0x2 count {count} datatype 9 op 0 "
        f"root 0 comm 0x5 [nranks={size}] stream 0x6\n"
        + f"step={step} loss=3.1 time=1.0s\n"
        * (index + 1 == len(calls))
        for step in range(1, 11)
        for index, (name, count, size) in enumerate(calls)
    ]
    return "".join(lines)


def test_every_micro_batch_exchanges_gradients_of_16_bits():
    text = TWO_HOSTS + "trainable params: 50,000,000\n" + logged_steps(*[("AllReduce", 50_000_000, 2)] * 4)
    assert blamed_ids(diagnose(text, "--accumulation", "4")) == ["accumulation-sync"]


@pytest.mark.parametrize(("size", "ids"), [(8, ["slow-network"]), (4, [])])
def test_shards_cross_the_link_only_in_a_group_larger_than_a_host(size, ids):
    calls = logged_steps(*[(name, 160_000_000 // size, size) for name in ("AllGather", "AllGather", "ReduceScatter")])
    report = diagnose("torchrun --nnodes=2 --nproc_per_node=4 train.py\n" + calls, "--link", "8gbit")
    assert blamed_ids(report) == ids and "--compress" not in json.dumps(report["findings"])


@pytest.mark.parametrize(
    ("results", "gigabytes"),
    [
        ("  1000.0  1048.6  1835.0  0  1001.0  1047.5  1833.2  0", 1835),
        ("  950.10  1.10  1.93  N/A  960.00  1.09  1.91  N/A", 1.93),
    ],
)
def test_the_columns_of_nccl_tests(results, gigabytes):
    (link,) = diagnose(f"# nThread 1 nGpus 8\n  1048576  262144  float  sum  -1{results}\n")["links"]
    assert link["bits_per_second"] == pytest.approx(gigabytes * 8e9)


def test_iperf_to_the_hosts_own_address_is_no_link():
    iperf = (
        "[  5] local 192.0.2.22 port 50312 connected to 192.0.2.22 port 5201\n"
        "[  5]   0.00-10.00  sec  1.1 GBytes  941 Mbits/sec   receiver\n"
    )
    assert blamed_ids(diagnose(TWO_HOSTS + STEPS + iperf, "--params", "25M")) == []


def test_more_sockets_are_not_advised_twice(tmp_path):
    for file in (CASES / "upstream" / "socket-threads" / "input").iterdir():
        (tmp_path / file.name).write_text(file.read_text().replace("NCCL_DEBUG=INFO", "NCCL_SOCKET_NTHREADS=2"))
    assert "Raise NCCL_SOCKET_NTHREADS" in json.dumps(blamed(report_of("diagnose", tmp_path))[0]["fix"])


@pytest.mark.parametrize(
    ("variables", "other_card", "ranks"),
    [
        ("", "A100", [1]),
        ("CUDA_VISIBLE_DEVICES=1,0", "A100", [0]),
        ("", "H100", []),
        ("CUDA_DEVICE_ORDER=PCI_BUS_ID", "H100", [1]),
    ],
)
def test_a_gpu_is_a_rank_only_where_the_orders_are_known(variables, other_card, ranks):
    report = diagnose(
        f"{variables} torchrun --nproc_per_node=2 train.py\nGPU 0: NVIDIA A100\nGPU 1: NVIDIA {other_card}\n{STEPS}"
        "index, clocks.current.sm [MHz], clocks.max.sm [MHz], clocks_throttle_reasons.hw_slowdown\n"
        "0, 1410 MHz, 1410 MHz, Not Active\n1, 400 MHz, 1410 MHz, Active\n"
    )
    assert finding_of(report, "gpu-throttled")["ranks"] == ranks


@pytest.mark.parametrize(("adjusted", "asks"), [(16, True), (4, False)])
def test_a_batch_that_transformers_shrank_shows_no_data_parallel(adjusted, asks):
    report = diagnose(
        "  Instantaneous batch size per device = 8\n"
        f"  Training with DataParallel so batch size has been adjusted to: {adjusted}\n{STEPS}"
    )
    assert ("uses DataParallel" in " ".join(report["next_steps"])) == asks


def test_a_few_trainable_parameters_outweigh_the_total():
    report = diagnose(f"{TWO_HOSTS}Total params: 85,799,425\nTrainable params: 769\n{STEPS}", "--link", "1gbit")
    assert "slow-network" not in blamed_ids(report)
