"""Time every feature beside its peer on inputs of many shapes, and list the worst first."""

import argparse
import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from benchmarks.survey_cases import FEATURES, Feature
from benchmarks.survey_commands import COMMANDS
from benchmarks.survey_inputs import INPUTS, Input

_MOST_CALLS, _SECONDS_FOR_CALLS = 7, 0.3
_SECONDS_TO_TRUST_ONE_CALL = 0.7


class Row(NamedTuple):
    ratio: float
    cells: list[str]


def cpu_time() -> float:
    """Of this process and of those that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def best_time(
    run: Callable[[Any], Any], given: Any, clock: Callable[[], float], *, compiles: bool
) -> tuple[float, Any]:
    """The least of a few calls' times, and the answer. A first call may load or compile code."""
    times: list[float] = []
    while len(times) < _MOST_CALLS:
        began = clock()
        answer = run(given)
        times.append(clock() - began)
        slow = times[0] > _SECONDS_TO_TRUST_ONE_CALL and not compiles
        if slow or sum(times[1:]) > _SECONDS_FOR_CALLS:
            break
    return min(times), answer


def cases(pattern: str) -> Iterator[tuple[str, Feature, Input]]:
    """Those whose name matches, with one input in memory at a time."""
    for key, make in INPUTS.items():
        named = {
            f"{feature.name}, {key}, {feature.interface}": feature
            for feature in (*FEATURES, *COMMANDS)
            if key in feature.inputs.split()
        }
        chosen = [name for name in named if re.search(pattern, name)]
        data = make() if chosen else None
        yield from ((name, named[name], data) for name in chosen)


def measure(name: str, feature: Feature, data: Input, clock: Callable[[], float]) -> Row:
    given = feature.prepare(data)
    ours, our_answer = best_time(feature.ours, given, clock, compiles=True)
    peer, peer_answer = best_time(feature.peer, given, clock, compiles=False)
    qualities = [feature.quality(data, answer) for answer in (our_answer, peer_answer)]
    times = [f"{1000 * each:.3g} ms" if each < 0.9995 else f"{each:.3g} s" for each in (ours, peer)]
    cells = [name, data.shape, times[0], qualities[0], feature.peer_name, times[1], qualities[1]]
    return Row(ours / peer, [*cells, f"{ours / peer:.2f}"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for cases")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|scipy")  # the quality columns show failures
    rows = []
    for case in cases(arguments.pattern):
        rows.append(measure(*case, cpu_time if arguments.cpu else time.perf_counter))
        print(*rows[-1].cells, sep=" | ", file=sys.stderr)
    print("| Case | Input | rmtdist | Quality | Peer | Time | Quality | rmtdist ÷ peer |")
    print("|---|---|---|---|---|---|---|---|")
    for row in sorted(rows, reverse=True):
        print(f"| {' | '.join(row.cells)} |")


if __name__ == "__main__":
    main()
