"""Real faults of the network, on hosts of the lab."""

import json
import subprocess

import pytest
from support import BINARY, JOBS, LAB, ROOT, TORCHRUN, WARM_PYTHON, WARM_TORCHRUN, blamed, blamed_ids, report_of

FAULTS = ROOT / "tests" / "lab_faults.sh"
JOB = (*WARM_TORCHRUN, JOBS / "plain.py")


def in_lab(fault, *command, hosts=2, link="400mbit", timeout=120):
    lab = (LAB, "--hosts", hosts, "--link", link, "--timeout", timeout, "--", FAULTS, fault)
    return subprocess.run([*map(str, lab + command)], capture_output=True, text=True, check=False)


def probe(folder, fault, *flags, launcher=(), torch=False, **lab):
    """Returns the status, and the report of each host that gave one."""
    flags = (*flags, *(("--python", WARM_PYTHON) if torch else ("--no-torch",)))
    command = (*launcher, BINARY, "probe", "--json", "--out", folder / "{host}.probe", *flags)
    done = in_lab(fault, "bash", "-c", 'exec "$@" >"$0"', folder / "{host}.json", *command, **lab)
    assert done.returncode in (0, 1), done.stderr
    return done.returncode, [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]


def first(report):
    return blamed(report)[0]["id"], blamed(report)[0]["confidence"]


def trains(done):
    return done.returncode == 0 and done.stdout.count("parameters") == 2


@pytest.mark.alone
@pytest.mark.needs_torch
@pytest.mark.any_stack
def test_a_healthy_lab_gets_no_cause_and_its_result_is_evidence(tmp_path):
    status, reports = probe(tmp_path, "unused-docker", torch=True)
    assert status == 0 and len(reports) == 2
    for report in reports:
        assert (report["verdict"], blamed_ids(report)) == ("healthy", [])
        assert "A real all-reduce over gloo works" in report["summary"]
        assert [(host["name"], host["nccl_interfaces"], host["exports"]) for host in report["hosts"]] == [
            ("host0", ["eth0"], []),
            ("host1", ["eth0"], []),
        ]
        assert {(link["from"], link["to"]) for link in report["links"]} == {("host0", "host1"), ("host1", "host0")}
    assert (tmp_path / "0.probe").read_text() == (tmp_path / "1.probe").read_text()
    assert report_of("diagnose", tmp_path / "0.probe")["links"] == reports[0]["links"]
    (asked, *_) = report_of("predict", tmp_path / "0.probe", "--params", "22M", "--step", "0.4s")["predictions"]
    assert asked["bits_per_second"] == pytest.approx(min(x["bits_per_second"] for x in reports[0]["links"]), rel=0.1)


@pytest.mark.needs_torch
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("docker", "wrong-interface"),
        ("named-docker", "wrong-interface"),
        ("one-low-island", "wrong-interface"),
        ("loopback-name", "loopback-hostname"),
        ("no-such-interface", "interface-not-found"),
    ],
)
def test_a_job_needs_the_printed_exports_and_trains_with_them(fault, cause, tmp_path):
    status, reports = probe(tmp_path, fault)
    assert (status, [first(report) for report in reports]) == (1, [(cause, "cause")] * 2)
    assert not trains(in_lab(fault, *JOB, timeout=12))
    exports = blamed(reports[0])[0]["fix"].partition("\n")[2]
    assert trains(in_lab(fault, "bash", "-c", exports + '\nexec "$@"', "job", *JOB))


@pytest.mark.alone
@pytest.mark.needs_torch
@pytest.mark.parametrize(
    ("fault", "suspect"), [("one-loopback-name", "loopback-hostname"), ("firewall-on-host-1", "firewall-blocked")]
)
def test_a_host_that_gloo_never_dials_is_only_a_suspect(fault, suspect, tmp_path):
    status, (report, _) = probe(tmp_path, fault, "--backend", "gloo")
    assert (status, first(report)) == (0, (suspect, "suspect"))
    assert trains(in_lab(fault, *JOB))


@pytest.mark.needs_torch
def test_each_host_gets_its_own_exports_and_the_all_reduce_uses_them(tmp_path):
    _, (report, _) = probe(tmp_path, "renamed-cards", torch=True)
    assert [host["exports"] for host in report["hosts"]] == [[f"export GLOO_SOCKET_IFNAME=eno{i}"] for i in "01"]
    assert (tmp_path / "0.probe").read_text().count("backend=gloo\tresult=ok") == 2


@pytest.mark.needs_torch
@pytest.mark.parametrize("fault", ["loopback-name", "docker"])
def test_fix_sets_the_interface_and_says_so(fault, tmp_path):
    done = in_lab(fault, BINARY, "run", "--fix", "--out", tmp_path / "{host}", "--", *JOB)
    assert trains(done), done.stderr
    assert all(f"paceline: Set GLOO_SOCKET_IFNAME=eth0 on host{host}" in done.stderr for host in "01")


@pytest.mark.parametrize("fault", ["firewall", "rejecting-firewall"])
def test_a_firewall_that_leaves_only_the_master_port(fault, tmp_path):
    status, reports = probe(tmp_path, fault, hosts=3)
    assert (status, [blamed_ids(report) for report in reports]) == (1, [["firewall-blocked"]] * 3)


def test_a_firewall_on_the_master_port(tmp_path):
    _, reports = probe(tmp_path, "closed-firewall", "--timeout", 1)
    assert [first(report)[0] for report in reports] == ["world-size-mismatch", "firewall-blocked"]


@pytest.mark.parametrize(
    ("master", "step"), [("10.77.0.99", "no host has that address"), ("10.99.0.1", "no route"), ("nowhere", "resolve")]
)
def test_a_wrong_master_address(master, step, tmp_path):
    status, reports = probe(tmp_path, "none", "--master-addr", master, "--timeout", 1)
    assert (status, [first(report) for report in reports]) == (1, [("rendezvous-unreachable", "cause")] * 2)
    assert step in blamed(reports[1])[0]["summary"]


def test_a_missing_host(tmp_path):
    status, reports = probe(tmp_path, "host-1-missing", "--timeout", 2, hosts=3)
    assert status == 1
    assert [(*first(report), blamed(report)[0]["ranks"]) for report in reports] == [
        ("world-size-mismatch", "cause", [1])
    ] * 2


@pytest.mark.threads
def test_two_hosts_that_both_claim_to_be_first(tmp_path):
    _, reports = probe(tmp_path, "none", "--node-rank", 0)
    assert all("host0 and host1 both have node rank 0" in blamed(report)[0]["summary"] for report in reports)


@pytest.mark.alone
def test_one_slow_link_among_four_hosts(tmp_path):
    status, reports = probe(tmp_path, "slow-host-2", hosts=4)
    assert (status, len(reports[0]["links"])) == (0, 12)
    for report in reports:
        assert (*first(report), blamed(report)[0]["ranks"]) == ("slow-network", "cause", [2])
        assert report["summary"].startswith("host2 has a slow link")


@pytest.mark.alone
@pytest.mark.parametrize(
    ("fault", "finding", "status"),
    [
        ("compose-bridge", ("wrong-interface", "suspect"), 0),
        ("faster-card", ("wrong-interface", "cause"), 0),
        ("jumbo-frames", ("mtu-mismatch", "cause"), 1),
        ("smaller-mtu", ("mtu-mismatch", "harmless"), 0),
        ("small-shm", ("small-shm", "suspect"), 0),
    ],
)
def test_other_faults(fault, finding, status, tmp_path):
    result, (report, _) = probe(tmp_path, fault)
    assert ([(each["id"], each["confidence"]) for each in report["findings"]], result) == ([finding], status)


def test_the_speed_up_to_expect(tmp_path):
    status, (report, _) = probe(tmp_path, "none", "--params", "22M", "--step", "0.4s")
    assert (status, first(report)) == (0, ("slow-network", "cause"))
    assert report["predictions"][0]["hosts"] == 2 and report["predictions"][0]["speedup"] < 1


@pytest.mark.needs_torch
@pytest.mark.any_stack
def test_under_torchrun_it_needs_no_flags(tmp_path):
    status, reports = probe(tmp_path, "none", launcher=(*TORCHRUN, "--nproc_per_node=2", "--no_python"), hosts=2)
    assert (status, [len(report["links"]) for report in reports]) == (0, [2, 2])


@pytest.mark.alone
def test_under_srun_it_needs_no_flags(tmp_path):
    slurm = ("SLURM_STEP_NUM_NODES=2", "SLURM_NODEID={host}", "SLURM_LOCALID=0", "SLURM_STEP_NODELIST=host[0-1]")
    status, reports = probe(tmp_path, "none", launcher=("env", "-i", *slurm))
    assert (status, [report["verdict"] for report in reports]) == (0, ["healthy"] * 2)


def test_under_mpirun_it_needs_no_flags(tmp_path):
    # mpirun starts its daemon on the other host through a stand-in for ssh, which hands the command over in a pipe.
    agent = tmp_path / "agent"
    agent.write_text(f'#!/bin/sh\nshift\necho "$*" >{tmp_path}/pipe\nsleep 60\n')
    agent.chmod(0o755)
    subprocess.run(["mkfifo", tmp_path / "pipe"], check=True)
    script = f"""
      unset ${{!PET_@}}
      export TMPDIR=/dev/shm
      if [ {{host}} = 1 ]; then
        eval "$(cat {tmp_path}/pipe)"
        until [ -e {tmp_path}/done ]; do sleep 0.1; done
        exit
      fi
      mpirun --allow-run-as-root --mca plm_rsh_agent {agent} --host host0,host1 {BINARY} probe --no-torch
      touch {tmp_path}/done
    """
    done = in_lab("none", "bash", "-c", script, timeout=40)
    assert done.stdout.count("The 2 hosts reach each other") == 2, done.stdout + done.stderr
