"""However a file was saved or passed on, it reads like the clean one."""

import gzip
import json
import os
import re
import shlex

import pytest
from support import CASES, blamed, blamed_ids, paceline, report_of

STALLING_LOG = CASES / "logs" / "case-31" / "input" / "train.log"


def each_line(template):
    return lambda text: "".join(template.format(line) + "\n" for line in text.split("\n")[:-1]).encode()


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "latin-1": lambda text: (text + "déjà vu\n").encode("latin-1", "replace"),
    "no-break-spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip-in-two-members": lambda text: gzip.compress(text.encode()[:99]) + gzip.compress(text.encode()[99:]),
    "no-final-newline": lambda text: text.rstrip("\n").encode(),
    "leading-zeros": lambda text: bytes(5000) + text.encode(),
    "holes": lambda text: text.replace("\n", "\n" + "\0" * 700).encode(),
    "colour": each_line("\x1b[1;32m{}\x1b[0m"),
    "redraws": each_line("\x1b[?25l    \r{}\r"),
    "srun": each_line("0: {}"),
    "torchrun": each_line("[default0]:{}"),
    "mpirun": each_line("[1,0]<stdout>:{}"),
    "compose": each_line("trainer-1  | {}"),
    "kubectl": each_line("[pod/trainer-0/main] 2026-03-01T10:00:00.123456789Z {}"),
    "journalctl": each_line("Mar 01 10:00:00 node1 python[4100]: {}"),
    "json-file": lambda text: "".join(
        f'{{"log":{json.dumps(line)},"stream":"stdout"}}\n' for line in re.findall(".*\n", text)
    ).encode(),
    "quoted": each_line("> {}"),
}


def answer(*arguments, **options):
    report = report_of("diagnose", *arguments, **options)
    return {
        "verdict": report["verdict"],
        "findings": [(finding["id"], finding["confidence"]) for finding in report["findings"]],
        "runs": [(run["world_size"], run["step_seconds"], run["data_seconds"]) for run in report["runs"]],
        "links": report["links"],
    }


@pytest.mark.parametrize("way", SAVED_AS)
def test_saved_any_way(way, tmp_path):
    for case in sorted((CASES / "logs").iterdir()):
        folder = tmp_path / case.name
        folder.mkdir()
        for path in (case / "input").iterdir():
            (folder / path.name).write_bytes(SAVED_AS[way](path.read_bytes().decode()))
        assert answer(".", cwd=folder) == answer(".", cwd=case / "input"), case.name


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_mark_is_named_as_the_cause(encoding, tmp_path):
    (tmp_path / "node1.log").write_bytes(STALLING_LOG.read_text().encode(encoding))
    alone = paceline("diagnose", "node1.log", cwd=tmp_path)
    assert alone.returncode == 2 and b"UTF-16 with no byte-order mark" in alone.stderr

    (tmp_path / "node0.log").write_bytes(STALLING_LOG.read_bytes())
    said = b" ".join(paceline("diagnose", ".", cwd=tmp_path).stdout.split())
    assert b"input-bound" in said and b"node1.log: not text, or UTF-16 with no byte-order mark" in said


def test_a_log_that_was_truncated_while_open_reads_like_the_clean_one(tmp_path):
    text = STALLING_LOG.read_bytes()
    log = tmp_path / "output"  # Not named as a log, so a folder gives it only 2 MB to show what it is.
    log.write_bytes(text)
    clean = report_of("diagnose", tmp_path)
    with log.open("wb") as sparse:
        sparse.seek(1 << 40)
        sparse.write(text)
    assert report_of("diagnose", tmp_path) == clean
    log.write_bytes(bytes(3_000_000) + text.replace(b"\n", b"\n" + bytes((2 << 20) - 9), 2))
    assert report_of("diagnose", tmp_path) == clean
    assert answer("-", input=gzip.compress(log.read_bytes(), 1)) == answer(tmp_path)


def test_a_cut_off_last_line_is_not_a_measurement(tmp_path):
    whole = "".join(f"step={step} data_time=0.010 time=12.500s\n" for step in range(1, 5))
    for cut in ("step=5 data_time=0.010 time=1", "step=5 data", "st"):
        (tmp_path / "train.log").write_text(whole + cut)
        assert report_of("diagnose", tmp_path)["runs"][0]["step_seconds"] == 12.5


def test_a_cut_off_gzip_keeps_what_precedes_the_cut(tmp_path):
    (tmp_path / "train.log.gz").write_bytes(gzip.compress(STALLING_LOG.read_bytes(), compresslevel=0)[:-60])
    assert blamed_ids(report_of("diagnose", tmp_path)) == ["input-bound"]


def test_a_paste_on_stdin():
    report = report_of("diagnose", "-", input=b"It is so slow. Any ideas?\n\n" + STALLING_LOG.read_bytes())
    assert blamed(report)[0]["evidence"][0]["file"] == "stdin"
    assert blamed(report)[0]["evidence"][0]["line"] == 10


def test_checkpoints_and_data_are_counted_not_read(tmp_path):
    (tmp_path / "train.log").write_bytes(STALLING_LOG.read_bytes())
    with (tmp_path / "model.ckpt").open("wb") as checkpoint:
        checkpoint.truncate(1 << 40)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "loop").symlink_to(tmp_path)
    for index in range(300):
        (tmp_path / "data" / f"review{index}.txt").write_text("A fine film.\n")

    report = report_of("diagnose", tmp_path)
    assert blamed_ids(report) == ["input-bound"]
    assert sum(entry["files"] for entry in report["inputs"] if entry["skipped"]) == 302
    assert len(report["inputs"]) < 20
    assert b"Read 1 file and skipped 302." in paceline("diagnose", tmp_path).stdout


def test_an_unreadable_file_is_named_and_the_rest_go_on(tmp_path):
    (tmp_path / "broken.gz").write_bytes(b"\x1f\x8b" + b"not gzip" * 10)
    done = paceline("diagnose", "missing.log", "broken.gz", STALLING_LOG, cwd=tmp_path)
    assert done.returncode == 0
    assert b"Could not read missing.log: No such file" in done.stdout
    assert b"Could not read broken.gz: the gzip data is damaged" in done.stdout
    assert b"input-bound" in done.stdout


@pytest.mark.parametrize("content", [b"", b"Dear diary,\nnothing happened.\n", bytes(range(256)) * 9])
def test_nothing_usable(content, tmp_path):
    (tmp_path / "notes").write_bytes(content)
    done = paceline("diagnose", "notes", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"notes: " in done.stderr
    assert b"Paceline reads training logs" in done.stderr


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_control_characters_never_reach_the_terminal(form, tmp_path):
    noise = "\a\b\u009b2J\u202e"
    (tmp_path / f"a\x1b[2J{noise}.log").write_text(f"[rank0]: RuntimeError: CUDA error: bad {noise} thing\n")
    done = paceline("diagnose", tmp_path, "gone\x1b[2J", *form)
    assert b"cuda-fault" in done.stdout
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", (done.stdout + done.stderr).decode())


def test_text_from_the_input_stays_text_in_a_command():
    line = b"[W socket.cpp:601] [c10d] The IPv6 network addresses of (a;reboot, 1) cannot be retrieved\n"
    assert "echo 'ADDRESS a;reboot' |" in blamed(report_of("diagnose", "-", input=line))[0]["fix"]


@pytest.mark.parametrize("before, after", [("", "%0Aecho INJECTED%0A%1B[2J';$(INJECTED)"), ("-eINJECTED ", "")])
def test_no_name_in_a_probe_reaches_a_shell_or_a_terminal(before, after, tmp_path):
    """Every case that has a probe, with this around the name of each host, interface and address."""
    names = re.compile(r"\b(?:host\d|eth\d|en[ops]\w+|10\.\d+\.\d+\.\d+)\b")
    commands = []
    for index, path in enumerate(sorted(CASES.parent.rglob("*.probe"))):
        hostile = tmp_path / f"{index}.probe"
        hostile.write_text(names.sub(lambda name: before + name[0] + after, path.read_text()))
        for flags in ((), ("--redact",)):
            report = report_of("diagnose", hostile, *flags)
            advice = [finding["fix"] or "" for finding in report["findings"]] + report["next_steps"]
            commands += [line for text in advice for line in text.split("\n")[1:]]
            commands += [line for host in report["hosts"] for line in host["exports"]]
            assert "\\u001b" not in json.dumps(report)
        assert b"\x1b" not in paceline("diagnose", hostile).stdout
    assert any("INJECTED" in command for command in commands)
    for command in commands:
        program, *words = shlex.split(command)
        assert "INJECTED" not in command or program == "#" or (program == "export" and len(words) == 1), command
        assert program == "#" or "INJECTED" not in re.sub(r"'[^']*'|\\'", "", command), command


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("counter", [int, float])
def test_steps_as_a_json_array(counter, indent):
    steps = [{"step": counter(10 * i), "time": 0.5 + i % 2 / 50, "data_time": 0.3, "loss": 2.5} for i in range(1, 7)]
    (run,) = report_of("diagnose", "-", input=json.dumps(steps, indent=indent).encode())["runs"]
    assert (run["step_seconds"], run["data_seconds"]) == pytest.approx((0.51, 0.3))


@pytest.mark.parametrize("indent", [None, 2])
def test_iperf_json_with_its_keys_sorted(indent):
    path = CASES / "formats" / "iperf3-json" / "input" / "iperf.json"
    resaved = json.dumps(json.loads(path.read_text()), sort_keys=True, indent=indent)
    assert answer("-", input=resaved.encode()) == answer(path)


def test_gpu_csv_from_a_spreadsheet():
    table = b'"index";" utilization.gpu [%]";" pcie.link.width.current"\n"0";" 99 %";" 1"\n'
    assert blamed_ids(report_of("diagnose", "-", input=table)) == ["narrow-pcie"]


@pytest.mark.parametrize("prompt", ["C:\\Users\\jo>", "(base) PS C:\\Users\\Jo Smith> "])
@pytest.mark.parametrize("script", ["train.py", '"C:\\my code\\train.py"'])
def test_a_command_at_a_windows_prompt(prompt, script):
    steps = "".join(f"step={i} data_time=0.8 time=1.0s\r\n" for i in range(1, 7))
    report = report_of("diagnose", "-", input=f"{prompt}python {script} --num_workers 0\r\n{steps}".encode())
    assert "0 workers" in report["findings"][0]["summary"]
