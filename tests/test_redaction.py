"""--redact leaves no planted secret in any form, and leaves the diagnosis."""

import base64
import json
import random
import re
import string

import pytest
from support import CASES, RECORDINGS, WARM_PYTHON, paceline, report_of

PAIR = RECORDINGS / "version-1" / "pair"

# In a shape, @ stands for a secret, N for a name that no list could hold, and C for a credential's name.
BEFORE_THE_COMMAND = [
    "N=@",
    "export N=@ &&",
    'env N="@ @"',
    "N='@ \"@'",
    "NCCL_N=@",
    "NCCL_DEBUG=@",
    "NCCL_SOCKET_IFNAME=@",
    "C=#",
    "srun --export=ALL,N=@,N=@",
    "mpirun -x N=@ -np 2",
    "docker run -e N=@ --env N=@ --env=N=@ @/@",
    "wandb login @ &&",
    "curl -u @:@ &&",
]
AFTER_THE_SCRIPT = [
    "--n @",
    "--n=@",
    "--n\t @",
    "--n @ @ @",
    "-k @",
    "-k@",
    "--n -@",
    "--c --@9X",
    '--n "@ @"',
    '--n "@ \\" @"',
    "--n '@'\\''@ @'",
    "--n @\\ @",
    "--n \\\n  @",
    "--c #",
    "--c=#",
    "-p #",
    "n.c=#",
    "@",
    "@_@ @",
    "--model @",
    "--precision @",
    "--out runs/@/@",
    "n.n=@",
    "+n.n=@",
    "++n=[@,@]",
    "~n.n=@",
    "'n={n: @, n: @}'",
    """--config '{"n": "@", "c": #}'""",
    '--header "Authorization: Bearer @"',
    "--data https://@:@\0@.example.invalid/@?n=@#@",
    "'s3://@/@?n=@&n=@'",
    "--n $(cat @)",
    "--n ${N:-@}",
]
IN_A_LINE = [
    "N=@",
    "n=@",
    "n = '@ @'",
    "N: @",
    "n_n: @ @",
    "c: #",
    "c=#",
    "n ........ @ @",
    "ENV N @",
    "os.environ['N'] = '@'",
    'os.environ.setdefault("C", "#")',
    "{'n': '@', 'c': #}",
    '{"n": ["@", "@"], "n": {"n": "@"}}',
    '{\\"n\\": \\"@ @\\"}',
    "Settings(n='@', c=#, n=@, n=['@', '@'])",
    "login(b'@')",
    "<n>@</n><c>#</c>",
    "n: [2025-01-02 03:04:05] n=@",
    "Authorization: Basic @",
    "Cookie: n=@; n=@",
    "Bearer @",
    "the password is @",
    "arguments: --n @ --c #",
    "Command '['curl', '-u', '@:@', '--c', '#']' failed",
    "Command 'mysql -p@' failed",
    "https://hooks.example.invalid/services/@/@",
    "postgres://@:@\0db:5432/@",
    "hooks.example.com/services/@",
    "url: /api/@?n=@",
    "https%3A%2F%2Fexample.invalid%2F@%3Fn%3D@",
    "@.@\0@.com",
    "-----BEGIN PRIVATE KEY----- @ @",
    "refused ! twice",
]
CREDENTIALS = ["password", "db_pass", "pin", "api_key", "apikey", "github_pat", "hf_auth", "otp", "access_token"]


class Planter:
    """Fills shapes with made-up secrets, and remembers them."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.secrets = []

    def word(self):
        """It can be pronounced, so that nothing but its place gives it away."""
        return "".join(self.random.choice("bdfgklmnprstvz") + self.random.choice("aeiou") for _ in range(4))

    def key(self):
        raw = self.random.randbytes(24)
        letters = "".join(self.random.choices(string.ascii_letters, k=34))
        return self.random.choice([raw.hex(), base64.b64encode(raw).decode(), "hf_" + letters])

    def secret(self, mark):
        if mark == "#":
            value = str(self.random.randrange(10**6, 10**7))
        elif mark == "!":
            value = self.key()
        else:
            value = self.random.choice([self.word(), self.word(), f"Zq9{self.word()}", self.key()[:12].strip("+/")])
            value = re.sub("[+/]", "7", value)
        self.secrets.append(value)
        return value

    def fill(self, shape):
        def one(match):
            mark = match[0]
            if mark in "@#!":
                return self.secret(mark)
            name = self.random.choice(CREDENTIALS if mark in "cC" else ["entity", "owner", "tenant", "team"])
            return name.upper() if mark.isupper() else name

        return re.sub(r"[@!]|(?<!@)#|(?<![A-Za-z])[nNcC](?![A-Za-z])|(?<=%3F)n", one, shape).replace("\0", "@")

    def found_in(self, text):
        """Any six characters in a row count, in either case: a secret may have been cut or wrapped."""
        text = text.lower()
        lower = [secret.lower() for secret in self.secrets]
        return [secret for secret in lower if any(secret[i : i + 6] in text for i in range(len(secret) - 5))]


def steps(seconds, extra=""):
    return "".join(f"step={step} time={seconds}s {extra}\n" for step in range(1, 10))


def crash(message):
    return (
        "Traceback (most recent call last):\n"
        '  File "/srv/job/train.py", line 30, in <module>\n'
        f"    main()\nValueError: {message}\n"
    )


def every_form(folder, *arguments, **options):
    shown = ""
    for form in (("--json", "--html", "page.html"), ("--markdown",), ()):
        done = paceline(*arguments, "--redact", *form, cwd=folder, **options)
        assert done.returncode == 0, done.stderr
        shown += (done.stdout + done.stderr).decode()
    return shown + (folder / "page.html").read_text()


def check_hidden(planter, folder, *arguments, **options):
    plain = paceline(*arguments, "--json", cwd=folder, **options).stdout.decode()
    assert planter.found_in(plain), "the report does not quote this place"
    shown = every_form(folder, *arguments, **options)
    assert not planter.found_in(shown), [line[:400] for line in shown.splitlines() if planter.found_in(line)][:3]


@pytest.mark.parametrize("shape", BEFORE_THE_COMMAND + AFTER_THE_SCRIPT)
def test_a_command_keeps_no_secret(shape, tmp_path):
    planter = Planter(shape)
    words = planter.fill(shape)
    others = " ".join(planter.fill(other) for other in planter.random.sample(AFTER_THE_SCRIPT, 6))
    before, after = (words, "") if shape in BEFORE_THE_COMMAND else ("", words)
    (tmp_path / "a.log").write_text("torchrun --nproc-per-node 2 t.py\n" + steps(1))
    command = f"{before} CUDA_LAUNCH_BLOCKING=1 torchrun --nproc-per-node 2 t.py {after} --lr 0.1 {others}\n"
    (tmp_path / "b.log").write_text(command + steps(2))
    check_hidden(planter, tmp_path, "compare", "a.log", "b.log")


@pytest.mark.parametrize("shape", IN_A_LINE)
def test_an_error_keeps_no_secret_wherever_it_is_cut(shape, tmp_path):
    """One log for each of several places where the quote's end falls, and a recording with the same message."""
    planter = Planter(shape)
    for index, padding in enumerate([0, 0, *planter.random.sample(range(250, 285), 2)]):
        lead = "it failed" + " so" * (padding // 3)
        command = f"torchrun --nproc-per-node {index + 1} train.py\n"
        (tmp_path / f"{index}.log").write_text(command + crash(f"{lead}, {planter.fill(shape)}"))
    message = planter.fill(shape).replace("\\", "\\\\")
    (tmp_path / "0.paceline").write_text(
        f"{next(PAIR.iterdir()).read_text()}note\terror.exception=OSError: {message}\n"
    )
    check_hidden(planter, tmp_path, "diagnose", *sorted(path.name for path in tmp_path.iterdir()))


@pytest.mark.parametrize(
    "setting",
    [
        "export N=@\ntorchrun t.py",
        "C=# torchrun t.py",
        "torchrun t.py \\\n --c @",
        "c: @\ntorchrun t.py",
        "torchrun t.py n=@",
    ],
)
def test_a_value_is_masked_where_it_shows_up_without_its_name(setting, tmp_path):
    planter = Planter(setting)
    text = planter.fill(setting)
    secret = planter.secrets[0]
    (tmp_path / "job.log").write_text(f"{text}\n" + crash(f"nobody knows {secret} or {secret.upper()} here"))
    check_hidden(planter, tmp_path, "diagnose", "job.log")


def test_a_sentence_of_ours_masks_the_value_that_it_quotes(tmp_path):
    for name, value, seconds in (("a", "tolimabe", 1), ("b", "kavurosi", 2)):
        (tmp_path / name).write_text(f"NCCL_TEAM={value} torchrun --nproc-per-node 2 t.py\n" + steps(seconds))
    report = report_of("compare", tmp_path / "a", tmp_path / "b", "--redact")
    assert "NCCL_TEAM went from secret-1 to secret-2." in report["findings"][0]["summary"]
    difference = report["comparisons"][0]["differences"][0]
    assert (difference["baseline"], difference["other"]) == ("secret-1", "secret-2")


def test_a_table_and_a_step_line_keep_no_secret(tmp_path):
    planter = Planter(1)
    table = planter.fill("GPUs,Epoch time (min),c,n\n1,30,@,@\n4,24,@,@\n")
    check_hidden(planter, tmp_path, "diagnose", "-", input=table.encode())
    for name, seconds in (("a.log", 1), ("b.log", 2)):
        (tmp_path / name).write_text(steps(seconds, planter.fill("n=@ | n: @ | c=#")))
    check_hidden(planter, tmp_path, "compare", "a.log", "b.log")


def test_known_settings_and_plain_values_stay(tmp_path):
    variables = {
        "NCCL_DEBUG": "INFO",
        "NCCL_SOCKET_IFNAME": "^lo,docker0,hsn0",
        "NCCL_IB_HCA": "mlx5_0:1,mlx5_1:1",
        "NCCL_PROTO": "LL128",
        "CUDA_VISIBLE_DEVICES": "0,1",
        "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
    }
    options = {"model": "resnet50", "precision": "bf16-mixed", "lr": "3e-4", "max_tokens": "4096", "shuffle": "False"}
    command = " ".join(f"{name}={value}" for name, value in variables.items())
    command += " torchrun --nproc-per-node 2 --rdzv-backend c10d t.py "
    command += " ".join(f"--{name} {value}" for name, value in options.items())
    (tmp_path / "a.log").write_text("torchrun --nproc-per-node 2 t.py\n" + steps(1))
    (tmp_path / "b.log").write_text(f"CUDA_LAUNCH_BLOCKING=1 {command}\n" + steps(2))
    report = report_of("compare", tmp_path / "a.log", tmp_path / "b.log", "--redact")
    differences = {difference["key"]: difference["other"] for difference in report["comparisons"][0]["differences"]}
    assert differences == {"CUDA_LAUNCH_BLOCKING": "1", **variables, **options}
    assert "secret" not in json.dumps(report)


def test_values_that_are_words_of_ours_leave_our_sentences_alone(tmp_path):
    (tmp_path / "run").write_text("torchrun --nproc-per-node 2 t.py\n" + steps(1))
    values = "--unit step --password against --mode export --level 1 --token job"
    (tmp_path / "job").write_text(f"CUDA_LAUNCH_BLOCKING=1 torchrun --nproc-per-node 2 t.py {values}\n" + steps(2))
    plain, hidden = (report_of("compare", "run", "job", *flags, cwd=tmp_path) for flags in ((), ("--redact",)))
    assert hidden["summary"] == plain["summary"]
    assert [(x["summary"], x["fix"]) for x in hidden["findings"]] == [
        (x["summary"], x["fix"]) for x in plain["findings"]
    ]
    assert re.search(r"--unit secret-\d --password secret-\d --mode secret-\d --level 1 ", json.dumps(hidden))


@pytest.mark.parametrize(
    "message",
    [
        "CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 15.78 GiB total capacity; 14.56 GiB reserved)",
        "mat1 and mat2 shapes cannot be multiplied (64x784 and 512x10)",
        "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!",
        "libcudart.so.11.0: cannot open shared object file: No such file or directory",
        "'NoneType' object has no attribute 'backbone'",
        "No module named 'flash_attn'",
        "CUDA error: an illegal memory access was encountered",
        "cuDNN error: CUDNN_STATUS_NOT_INITIALIZED",
        "forward() got an unexpected keyword argument 'labels'",
        "unrecognized options: --lr-decay",
        "it diverged at LR: 0.0001 Logit Scale: 14.285",
        "The size of tensor a (512) must match the size of tensor b (768) at non-singleton dimension 2",
        "WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600021 milliseconds",
    ],
)
def test_a_common_error_stays_whole(message):
    report = report_of("diagnose", "-", "--redact", input=crash(message).encode())
    assert report["runs"][0]["failure"]["message"] == message


def test_our_own_name_for_a_layout_stays():
    report = report_of("diagnose", next(CASES.glob("*/torchtitan-unknown-axis")) / "input", "--redact")
    assert "uses a split that the usual axes do not describe" in report["next_steps"][0]


def without_texts(value):
    if isinstance(value, dict):
        return {key: item if key in ("id", "verdict") else without_texts(item) for key, item in value.items()}
    if isinstance(value, float):
        return float(f"{value:.6g}")  # As the stored reports have it.
    return [without_texts(item) for item in value] if isinstance(value, list) else isinstance(value, str) or value


def test_every_finding_keeps_its_figures_sentences_and_advice():
    """The stored reports are the unredacted ones. A stand-in may take the place of a name, but no value is masked."""
    stand_in = r"(?:host|user|path)-\d+|(?:192\.0|169\.254)\.\d+\.\d+|(?:fe80|2001:db8)::\w+"
    for case in (CASES / "checks").glob("*--fires-1"):
        if json.loads((case / "expect.json").read_text()).get("command") == "compare":
            continue
        plain = json.loads((case / "report.json").read_text())
        hidden = report_of("diagnose", "input", "--redact", cwd=case)
        assert without_texts(hidden) == without_texts(plain), case
        for before, after in zip(plain["findings"], hidden["findings"], strict=True):
            for key in ("summary", "fix"):
                pattern = r"\S+".join(map(re.escape, re.split(stand_in, after[key] or "")))
                assert re.fullmatch(pattern, before[key] or ""), case


@pytest.mark.parametrize(
    "arguments",
    [
        ("diagnose", "@/@.log"),
        ("diagnose", "@"),
        ("diagnose", "folder"),
        ("diagnose", PAIR, "--params", "@"),
        ("diagnose", PAIR, "--c", "#", "--n=@"),
        ("diagnose", PAIR, "--html", "@/@.html"),
        ("export", "@"),
        ("predict", "--link", "@"),
        ("probe", "--no-torch", "--nnodes", "@"),
        ("run", "--out", "/dev/null/@", "--", "true"),
    ],
    ids=lambda arguments: " ".join(word for word in arguments if isinstance(word, str)),
)
def test_errors_keep_no_secret(arguments, tmp_path):
    planter = Planter(2)
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / planter.fill("@ @")).write_text("nothing")
    command, *words = (planter.fill(word) if isinstance(word, str) else word for word in arguments)
    assert planter.found_in(paceline(command, *words, cwd=tmp_path).stderr.decode())
    message = paceline(command, "--redact", *words, cwd=tmp_path).stderr.decode()
    assert message.startswith("paceline: ") and not planter.found_in(message), message


def test_the_export_names_no_folder_or_host(tmp_path):
    (tmp_path / "kavurosi").mkdir()
    for path in PAIR.iterdir():
        (tmp_path / "kavurosi" / path.name).write_text(path.read_text().replace("host0", "tolimabe"))
    done = paceline("export", "kavurosi", "--redact", cwd=tmp_path)
    assert b"rank 0 on host-" in done.stdout and not re.search(b"kavurosi|tolimabe", done.stdout + done.stderr)


@pytest.mark.needs_torch
def test_a_recording_stores_no_credential_even_without_redact(tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, sys, torch\n"
        "torch.ones(1, requires_grad=True).backward()\n"
        "token = os.environ['PACELINE_COLLECTOR'].split(':')[1]\n"
        "open(sys.argv[1], 'w').write(token)\n"
        "raise ValueError(f\"no {os.environ['DB_PASS']} {token} "
        'at https://u:bedomazi@h/a?x=rifesu {dict(pin=918273)}")\n'
    )
    command = ("env", "DB_PASS=kavurosi", WARM_PYTHON, tmp_path / "job.py", tmp_path / "token")
    paceline("run", "--out", "out", "--", *command, cwd=tmp_path)
    stored = "".join(path.read_text() for path in (tmp_path / "out").glob("*/*"))
    assert "ValueError: no *** *** at https://***@h/a?*** {'pin': ***}" in stored
    assert not re.search("kavurosi|" + (tmp_path / "token").read_text(), stored)
