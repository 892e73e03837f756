"""Run benchmarks, and print a Markdown table for each."""

import argparse
import json
import platform
from importlib import import_module

from benchmarks.harness import compare, measure_here

# Each loads only when it runs, so that no side pays for another's imports.
MODULES = {
    "exact": "kernels",
    "out-of-core": "kernels",
    "knn": "kernels",
    "punctured": "kernels",
    "workers": "kernels",
    "small": "kernels",
    "csv": "tables",
    "graph": "graphs",
    "graph-auto": "graphs",
    "sweep": "sweeps",
    "sweep-scale": "sweeps",
    "phase-spike": "sweeps",
    "phase-puncturing": "sweeps",
    "accuracy-images": "accuracy",
    "accuracy-mixture": "accuracy",
    "density": "density",
    "ridge": "ridge",
    "forecast": "forecast",
    "random-features": "random_features",
    "robust": "covariance",
    "robust-outliers": "covariance",
    "sparse-pca": "sparse_pca",
    "cut": "cuts",
    "nmf": "nmf",
    "lasso-tall": "lasso",
    "lasso-taller": "lasso",
    "lasso-wide": "lasso",
}


def hardware() -> str:
    import numpy
    from dask.system import CPU_COUNT
    from threadpoolctl import threadpool_info

    blas = threadpool_info()[0]
    return (
        f"{CPU_COUNT} {platform.machine()} cores, Python {platform.python_version()}, NumPy "
        f"{numpy.__version__}, {blas['internal_api']} {blas.get('architecture', '')} kernels\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(MODULES)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[""], help="sides whose names contain these")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    parser.add_argument("--small-only", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    names = [
        name for name in MODULES if name in arguments.names or name.split("-")[0] in arguments.names
    ]
    if arguments.names and not names:
        parser.error(f"there is no benchmark {arguments.names[0]!r}")
    names = arguments.names if arguments.measure else names or list(MODULES)
    if not arguments.measure:
        print(hardware())
    for name in names:
        benchmark = import_module(f"benchmarks.{MODULES[name]}").BENCHMARKS[name]
        if arguments.measure:
            found = measure_here(benchmark, arguments.measure, small_only=arguments.small_only)
            print(json.dumps(found))
        else:
            sides = [
                side for side in benchmark.sides if any(part in side for part in arguments.only)
            ]
            print(compare(name, benchmark, sides, arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
