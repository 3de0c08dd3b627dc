"""Forcing a strategy of aggregation on a small input, and finding out which one ran."""

import importlib

STRATEGIES = ("in memory", "running", "running under a limit", "slabs")
HOW_IT_RAN = (
    "seconds",
    "date",
    "peak_memory_bytes",
    "streamed",
    "spilled_bytes",
)  # the report's keys that may differ


def force(patch, strategy, chunk=37, slab=90, held=2000):
    """Returns the flags that it takes, and a list that gets the name of each strategy that gives a result.

    `patch` is a `MonkeyPatch`. The sizes make a few hundred points as hard to stream as billions are.
    """
    plan, large = (importlib.import_module(f"voxcli.aggregation.{name}") for name in ("plan", "large_inputs"))
    patch.setattr("voxcli.streaming.budget.MOST_CHUNK_ROWS", chunk)
    patch.setattr("voxcli.streaming.budget.MOST_SLAB_ROWS", slab)
    patch.setattr("voxcli.streaming.budget.Budget.held_bytes", held)
    patch.setattr(plan, "SMALL_BYTES", 0 if strategy == "running" else 2**62)
    patch.setattr(plan, "MAP_SCANS", 1 if strategy == "running" else 2**62)
    patch.setattr(large, "_is_worth_running", lambda *_: True)
    patch.setattr(large, "_FEW_VOXELS", 2**62)
    if strategy == "slabs":
        patch.setattr(large, "why_not_running", lambda *_: "a test says so")
    return ("--memory-limit", "100G") if strategy in STRATEGIES[2:] else (), note_strategies(patch)


def note_strategies(patch):
    ran = []
    for module, function, name in (
        ("plan", "aggregate_chunks", "in memory"),
        ("running", "aggregate", "running"),
        ("slabs", "aggregate", "slabs"),
    ):
        module = importlib.import_module(f"voxcli.aggregation.{module}")
        patch.setattr(module, function, _noting(getattr(module, function), name, ran))
    return ran


def _noting(function, name, ran):
    def noted(*arguments):
        result = function(*arguments)
        ran.append(name)
        return result

    return noted
