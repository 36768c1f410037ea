"""The Python API, the schema, help and completion, and the commands of the README."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import jsonschema_rs
import paceline as package
import pytest
from support import BINARY, JOBS, ROOT, WARM_TORCHRUN, paceline, report_of, succeed, validator

EXAMPLE = ROOT / "examples" / "slow-network"
COMMANDS = ["diagnose", "compare", "run", "predict", "probe", "explain", "export", "completion"]
README = (ROOT / "README.md").read_text()
ON_PATH = {**os.environ, "PATH": f"{BINARY.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"}


def test_diagnose_in_python_gives_the_commands_report():
    assert package.diagnose(EXAMPLE) == package.diagnose([str(EXAMPLE)]) == report_of("diagnose", EXAMPLE)
    assert package.diagnose(EXAMPLE, global_batch=64) == report_of("diagnose", EXAMPLE, "--global-batch", 64)


def test_diagnose_in_python_names_what_it_cannot_read():
    with pytest.raises(package.InputError, match=r"-absent\.log"):
        package.diagnose("-absent.log")


def test_the_schema_is_that_of_the_types():
    made = succeed(sys.executable, ROOT / "scripts" / "make_schema.py", env={"PYTHONPATH": ROOT / "python"}).stdout
    assert made == (ROOT / "python" / "paceline" / "report.schema.json").read_text()
    jsonschema_rs.meta.validate(json.loads(made))
    report = report_of("diagnose", EXAMPLE)
    assert not validator().is_valid({**report, "verdict": "fine"}) and not validator().is_valid({**report, "more": 1})


def test_one_version():
    declared = re.search(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.M)[1]
    assert paceline("--version").stdout.decode().split() == ["paceline", declared]
    assert package.__version__ == declared


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_use_its_own_flags(command):
    options, _, examples = paceline(command, "--help").stdout.decode().partition("Examples:")
    assert f"paceline {command}" in examples
    for line in examples.splitlines():
        assert all(flag in options for flag in re.findall(r"--[\w-]+", line.partition("paceline")[2].split(" -- ")[0]))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("paceline pr", {"predict", "probe"}),
        ("paceline run --sta", {"--stall-timeout"}),
        ("paceline run --compress a", {"auto"}),
        ("paceline explain slow-n", {"slow-network"}),
    ],
)
def test_completion(typed, offered):
    bash = 'COMP_WORDS=($0); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _paceline; printf "%s\n" "${COMPREPLY[@]}"'
    zsh = 'COMP_WORDS=(${=0}); COMP_CWORD=$(($#COMP_WORDS - 1)); compgen -F _paceline -- "${COMP_WORDS[-1]}"'
    for shell, script in (
        ("bash", f"source <(paceline completion bash); {bash}"),
        ("zsh", f"source <(paceline completion zsh); {zsh}"),
        ("fish", f"paceline completion fish | source; complete -C {shlex.quote(typed)}"),
    ):
        lines = succeed(shell, "-c", script, typed, env=ON_PATH).stdout.splitlines()
        # zsh leaves the matching to its own completion system.
        words = {line.split("\t")[0] for line in lines if shell != "zsh" or line.startswith(typed.split()[-1])}
        assert words == offered, shell


def test_the_readme_shows_real_output():
    command, shown = re.search(r"```console\n\$ (.*?)\n(.*?)```", README, re.S).groups()
    output = succeed(*command.split(), cwd=ROOT, env=ON_PATH).stdout
    assert all(part in output for part in shown.split("[...]\n"))


@pytest.mark.needs_torch
@pytest.mark.alone
def test_the_readmes_commands_run(tmp_path):
    for name, source in (("logs", EXAMPLE), ("before", EXAMPLE), ("after", EXAMPLE), ("examples", EXAMPLE.parent)):
        shutil.copytree(source, tmp_path / name)
    shutil.copy(JOBS / "tiny.py", tmp_path)
    shutil.copy(JOBS / "plain.py", tmp_path / "train.py")
    (tmp_path / "scripts").symlink_to(ROOT / "scripts")
    # Each trial of `tune` would start Python three times.
    (tmp_path / "torchrun").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, WARM_TORCHRUN))} "$@"\n')
    (tmp_path / "torchrun").chmod(0o755)
    variables = {**ON_PATH, "PATH": f"{tmp_path}:{ON_PATH['PATH']}"}
    script = "".join(re.findall(r"```sh\n(.*?)```", README, re.S)).replace("\\\n", "")
    told = ""
    for line in script.splitlines():
        words = shlex.split(line, comments=True)
        if words[:2] == ["sudo", "apt-get"]:
            packages = succeed("bash", "-c", 'source scripts/lib.sh; echo "${BUILD_PACKAGES[@]}"', cwd=ROOT).stdout
            assert words[3:] == packages.split()
        elif words not in (["pip", "install", "."], ["scripts/test"]):  # test_shipping.py runs the first.
            told += succeed(*words, cwd=tmp_path, env=variables).stderr
    assert "Training goes on" not in told
    assert "The network between the hosts is the limit." in told and "What --compress auto did" in told


def test_the_manuals_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for file, anchor in re.findall(r"\]\((?!https)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], page
