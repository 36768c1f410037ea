"""Reads what tests/jobs/stale.py saw."""

import json
import math

IN_BF16 = ("bf16", "overflow", "after overflow")


def assert_as_stock(folder, tolerance):
    """Returns what a host sent in a plain step of each way."""
    results = json.loads((folder / "results.json").read_text())
    for way, fixed in results["fixed"].items():
        for stock, own in zip(results["stock"][way]["seen"], fixed["seen"], strict=True):
            for event, figures in stock.items():
                within = max(tolerance, 5e-3 if event in IN_BF16 else 0)
                for expected, found in zip(figures, own[event], strict=True):
                    are_both_lost = not (math.isfinite(expected) or math.isfinite(found))
                    assert are_both_lost or math.isclose(found, expected, rel_tol=within), (
                        way,
                        event,
                        figures,
                        own[event],
                    )
            assert (own["overflow"][-1], own["after overflow"][-1]) == (0, 1)
    return {way: fixed["sent"] for way, fixed in results["fixed"].items()}
