"""The realised risk of minimum-variance portfolios of FTSE 100 shares, refitted each quarter.

Run ``python -m benchmarks.portfolio_risk ftse100_dataset.csv.gz``.
"""

import sys

import numpy as np
from sklearn.covariance import LedoitWolf

import rmtdist as rd
from rmtdist.methods.portfolio import minimum_variance

WINDOWS, HELD, DAYS_IN_A_YEAR = (64, 125, 500), 63, 252
MISPRINT = 0.4  # in log return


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


def realised(returns, rule, window):
    """The portfolio's return on each day after the longest window."""
    quarters = []
    for start in range(max(WINDOWS), len(returns), HELD):
        past, held = returns[start - window : start], returns[start : start + HELD]
        traded = np.mean(past != 0, axis=0) > 0.5  # a stale price would pass for a safe one
        quarters.append(held[:, traded] @ rule(past[:, traded]))
    return np.concatenate(quarters)


def main(path):
    returns = rd.open_samples(path, transform="log-returns", missing="drop-rows").values
    ordinary = abs(returns[max(WINDOWS) :]).max(axis=1) < MISPRINT
    print(f"{len(ordinary):,} days; in brackets, without {(~ordinary).sum()} with a huge move.\n")
    print("| Days in the window |", " | ".join(map(str, WINDOWS)), "|")
    print("|---" * (len(WINDOWS) + 1) + "|")
    for name, rule in RULES.items():
        yearly = [np.sqrt(DAYS_IN_A_YEAR) * realised(returns, rule, window) for window in WINDOWS]
        cells = [f"{days.std():.1%} ({days[ordinary].std():.1%})" for days in yearly]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
