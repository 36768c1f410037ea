"""Runs the program on each folder under tests/cases. docs/architecture.md describes expect.json."""

import json
import re

import pytest
from support import CASES, blamed, blamed_ids, paceline, report_of, validator

ALL_CASES = sorted(path.parent for path in CASES.rglob("expect.json"))
COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def expectations(case):
    return json.loads((case / "expect.json").read_text())


def arguments_for(case):
    return ("compare", "a", "b") if expectations(case).get("command") == "compare" else ("diagnose", ".")


def value_at(node, path):
    for key in path.split("."):
        node = len(node) if key == "length" else node[int(key)] if isinstance(node, list) else node[key]
    return node


def words_of(text):
    return " ".join(COLOUR.sub("", text).split())


def check_answer(report, expected):
    ids = blamed_ids(report)

    if expected.get("top") == []:
        assert ids == []
    elif "top" in expected:
        assert ids and ids[0] in expected["top"], ids
    if "ranks" in expected:
        assert set(blamed(report)[0]["ranks"]) - set(expected.get("ranks_may", [])) <= set(expected["ranks"])
        assert set(expected["ranks"]) <= set(blamed(report)[0]["ranks"])
    for finding_id, ranks in expected.get("includes", {}).items():
        assert (finding_id, ranks) in [(finding["id"], finding["ranks"]) for finding in blamed(report)]
    causes = [finding["id"] for finding in report["findings"] if finding["confidence"] == "cause"]
    assert set(causes).isdisjoint(expected.get("unproven", []))
    assert set(ids).isdisjoint(expected.get("must_not", []))
    assert report["verdict"] == expected.get("verdict", report["verdict"])
    for text in expected.get("mentions", []):
        assert text in json.dumps(report)
    for text in expected.get("never_mentions", []):
        assert text not in json.dumps(report)
    for value in expected.get("values", []):
        wanted = pytest.approx(value["is"], rel=value["within"]) if "within" in value else value["is"]
        assert value_at(report, value["at"]) == wanted, value["at"]


def check_support(report, case):
    assert report["verdict"] != "undecided" or report["next_steps"]
    for finding in blamed(report):
        assert finding["evidence"] and finding["fix"]
    for quote in (quote for finding in report["findings"] for quote in finding["evidence"] if quote["line"]):
        lines = (case / "input" / quote["file"]).read_bytes().decode().split("\n")
        assert words_of(quote["text"]) in words_of(lines[quote["line"] - 1])


def output_of(case, *flags):
    done = paceline(*arguments_for(case), *flags, cwd=case / "input")
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def rounded(text):
    """The last digits of a figure depend on the compiler and the order of a sum."""
    return json.loads(text, parse_float=lambda figure: float(f"{float(figure):.6g}"))


@pytest.mark.parametrize("case", ALL_CASES, ids=lambda case: f"{case.parent.name}/{case.name}")
def test_case(case, pytestconfig):
    as_json, text = output_of(case, "--json"), output_of(case)
    outputs = {"report.json": json.dumps(rounded(as_json), indent=1) + "\n", "report.txt": text}
    if pytestconfig.getoption("refresh"):
        for name, output in outputs.items():
            (case / name).write_bytes(output.encode())

    report = json.loads(as_json)
    validator().validate(report)
    check_answer(report, expectations(case))
    check_support(report, case)
    assert [line for line in text.splitlines() if len(line) > 80] == []
    for name, output in outputs.items():
        assert output == (case / name).read_bytes().decode(), (
            "If the change is meant, run: scripts/test --fast --refresh"
        )


@pytest.mark.parametrize("finding_id", [entry["id"] for entry in report_of("explain")["explanations"]])
def test_every_check_has_a_case_that_fires_and_a_near_miss(finding_id):
    assert finding_id in expectations(CASES / "checks" / f"{finding_id}--fires-1")["top"]
    assert finding_id in expectations(CASES / "checks" / f"{finding_id}--near-miss")["must_not"]
