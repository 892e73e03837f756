"""The realised risk of minimum-variance portfolios of FTSE 100 shares, refitted each quarter.

Run ``python -m benchmarks.portfolio_risk ftse100_dataset.csv.gz``.
"""

import sys

import numpy as np
from sklearn.covariance import LedoitWolf

import rmtdist as rd
from rmtdist.methods.portfolio import minimum_variance

WINDOWS, HELD, DAYS_IN_A_YEAR = (64, 125, 500), 63, 252


def least_variance(covariance):
    allocation = np.linalg.pinv(covariance, hermitian=True).sum(axis=1)
    return allocation / allocation.sum()


def ours(past, method):
    return least_variance(rd.covariance(past, method).covariance.values)


RULES = {
    "`minimum_variance`": lambda past: minimum_variance(past).allocation.values,
    "`covariance`, `auto`": lambda past: ours(past, "auto"),
    "`covariance`, `robust`": lambda past: ours(past, "robust"),
    "`LedoitWolf`": lambda past: least_variance(LedoitWolf().fit(past).covariance_),
    "Sample covariance": lambda past: least_variance(np.cov(past.T)),
    "Equal weights": lambda past: np.full(past.shape[1], 1 / past.shape[1]),
}


def quarters(returns, window):
    """Each quarter after the longest window, with the days before it."""
    for start in range(max(WINDOWS), len(returns), HELD):
        past, held = returns[start - window : start], returns[start : start + HELD]
        traded = np.mean(past != 0, axis=0) > 0.5  # a stale price would pass for a safe one
        yield past[:, traded], held[:, traded]


def realised(returns, rule, window):
    days = np.concatenate([held @ rule(past) for past, held in quarters(returns, window)])
    return np.sqrt(DAYS_IN_A_YEAR) * days.std()


def foreseen(returns, window):
    """The median over the quarters of the realised deviation over each estimate of it."""
    ratios = []
    for past, held in quarters(returns, window):
        result = minimum_variance(past)
        estimates = np.array([result.predicted_risk, result.in_sample_risk])
        ratios.append(np.std(held @ result.allocation.values, ddof=1) / np.sqrt(estimates))
    return np.median(ratios, axis=0)


def main(path):
    returns = rd.open_samples(path, transform="log-returns", missing="drop-rows").values
    print("| Days in the window |", " | ".join(map(str, WINDOWS)), "|")
    print("|---" * (len(WINDOWS) + 1) + "|")
    for name, rule in RULES.items():
        cells = [f"{realised(returns, rule, window):.1%}" for window in WINDOWS]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    ratios = np.transpose([foreseen(returns, window) for window in WINDOWS])
    for name, row in zip(("predicted", "in-sample"), ratios, strict=True):
        print(f"| Realised over {name} |", " | ".join(f"{each:.2f}" for each in row), "|")


if __name__ == "__main__":
    main(sys.argv[1])
