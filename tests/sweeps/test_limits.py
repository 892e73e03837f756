"""Mistyped sizes are refused in a process that has little memory to lose."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from scipy import sparse

import rmtdist as rd
from rmtdist.data import planted_partition
from rmtdist.sweeps import run_workflow
from rmtdist.sweeps.workflow import parse_settings

HUGE = 10**12
CELLS = "1,000,000,000,000 cells"
MTX = "%%MatrixMarket matrix coordinate pattern general\n"


def sweep(**options):
    return lambda: rd.sweep(lambda rng, **_: {}, **options).status.size


def workflow(text, overrides=None):
    def run():
        Path("cells.py").write_text("def cell(rng, **_):\n    return {}\n")
        Path("study.toml").write_text(f'cell = "cells.py:cell"\nstore = "out.zarr"\n{text}')
        run_workflow("study.toml", overrides=overrides)

    return run


def graph(text):
    def run():
        Path("graph.txt").write_text(text)
        return rd.open_graph("graph.txt")

    return run


def false_npy():
    with open("graph.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    rd.open_graph("graph.npy")


def wide_npz():
    sparse.save_npz("graph.npz", sparse.coo_array(([1], ([0], [1])), shape=(10**15, 10**15)))
    rd.open_graph("graph.npz")


LONG = "{ linear = [0, 1], count = 5_000_000 }"
CASES = [
    (sweep(grid={"a": range(HUGE)}), CELLS),
    (sweep(grid=dict.fromkeys("abc", range(10**4))), CELLS),
    (sweep(grid={}, repeats=HUGE), CELLS),
    (sweep(grid={"a": range(5_000_001)}), "at most 5,000,000"),
    (sweep(grid={}, fixed={"a": range(HUGE)}), "gave 1"),
    (workflow(f"grid.a = {{ log = [1, 2], count = {HUGE} }}"), CELLS),
    (workflow("\n".join(f"grid.{name} = {LONG}" for name in "abcd")), "at most 50,000,000"),
    (workflow(f"grid.a = {LONG}\nrepeats = 200_000"), CELLS),
    (workflow(f"grid.a = {LONG}", parse_settings([f"a.count={HUGE}"])), CELLS),
    (workflow("", parse_settings([f"repeats={HUGE}"])), CELLS),
    (workflow("grid.a = [1]", {"a": range(HUGE)}), CELLS),
    (graph(f"1 {10**15}\n2 1\n"), "gave <Graph: 3 nodes"),
    (graph(f"{MTX}3 3 {HUGE}\n1 2\n"), "has only"),
    (graph(f"{MTX}{10**15} {10**15} 1\n1 2\n"), "between 1 and"),
    (graph(f"{MTX}3 3 1\n1 {10**15}\n"), "there is no node"),
    (graph(f"3 {HUGE}\n1 2 1\n"), "has only"),
    (false_npy, "needs 16 TB"),
    (wide_npz, "between 1 and"),
    (lambda: planted_partition(HUGE, 2, mean_degree=5, epsilon=0, weights="pareto"), "between 1"),
    (lambda: planted_partition(10**6, 10**6, mean_degree=5, epsilon=0), "1,000,000 classes"),
]


def outcome(case):
    try:
        return f"gave {case()}"
    except rd.InputError as error:
        return str(error)


@pytest.mark.full
def test_mistyped_sizes_are_refused_under_a_cap_on_memory(tmp_path):
    child = subprocess.run([sys.executable, __file__], cwd=tmp_path, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    for (_, expected), found in zip(CASES, json.loads(child.stdout), strict=True):
        assert expected in found


if __name__ == "__main__":
    graph("1 2\n")(), sweep(grid={})()  # libraries and their threads take address space
    cap = psutil.Process().memory_info().vms + 500_000_000
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    print(json.dumps([outcome(case) for case, _ in CASES]))
