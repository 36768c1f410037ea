"""What the closing report says of a whole run under `--compress`."""

import pytest
from recording_builder import line, step_line, write_recording
from support import blamed_ids, paceline, report_of

SECONDS = {0: 2.0, 4: 0.5, 2: 0.25}


def recording(folder, plan, option="auto", stall_at=None):
    """Each part of the plan is the chosen method, and the methods of its steps."""
    lines, index = [], 0
    for chosen, methods in plan:
        lines.append(line("note", **{"fix.trial": "", "fix.method": chosen, "fix.reason": "since that proved faster"}))
        for method in methods:
            if len(set(methods)) > 1:
                lines.append(line("note", **{"fix.trial": method}))
            lines.append(step_line(index, SECONDS[method], rest=60 * (index == stall_at)))
            index += 1
    write_recording(folder, lines, **{"fix.asked": f"--compress {option}"})
    return folder


LATE_CHANGE = [(0, [0] * 6), (0, [4, 4, 0, 0, 4, 4]), (4, [4] * 80), (4, [2, 2, 4, 4, 2, 2]), (2, [2] * 5)]


def test_the_gain_is_that_of_all_steps_after_warm_up(tmp_path):
    report = report_of("diagnose", recording(tmp_path, LATE_CHANGE))
    fix = report["runs"][0]["fix"]
    uses = [(use["bits"], use["steps"], use["step_seconds"]) for use in fix["methods"]]
    assert uses == [(None, 8, 2.0), (4, 86, 0.5), (2, 9, 0.25)]
    assert fix["speedup"] == pytest.approx(100 * 2.0 / (5 * 2.0 + 86 * 0.5 + 9 * 0.25), rel=1e-3)
    assert (fix["bits"], fix["trial_steps"], fix["before_seconds"], fix["after_seconds"]) == (2, 8, 2.0, 0.25)
    assert blamed_ids(report) == []


def test_a_stall_is_not_laid_to_the_method(tmp_path):
    fix = report_of("diagnose", recording(tmp_path, LATE_CHANGE, stall_at=70))["runs"][0]["fix"]
    assert fix["speedup"] == pytest.approx(3.6, abs=0.05)


def test_a_lost_trial_claims_no_gain(tmp_path):
    fix = report_of("diagnose", recording(tmp_path, [(0, [0] * 6), (0, [4, 4, 0, 0, 4]), (0, [0] * 9)]))["runs"][0][
        "fix"
    ]
    assert (fix["bits"], fix["speedup"], fix["trial_steps"], fix["after_seconds"]) == (None, None, 3, 2.0)


def test_fixed_bits_claim_no_gain_and_their_cost_reads_as_an_estimate(tmp_path):
    text = " ".join(paceline("diagnose", recording(tmp_path, [(2, [2] * 20)], option=2)).stdout.decode().split())
    assert "No exact step was timed, so the gain is not measured" in text and "estimate for this job" in text
