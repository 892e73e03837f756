"""A forecast as a dataset, and in words."""

import math

import numpy as np
import xarray as xr

from rmtdist.data.samples import Samples
from rmtdist.methods.forecast_outlook import AGREEMENT, Outlook
from rmtdist.methods.forecast_routes import GRAM
from rmtdist.theory.optimizers import Optimizer

_NAMES = {
    "gd": "Gradient descent",
    "heavy-ball": "Heavy ball",
    "nesterov": "Nesterov",
    "sgd": "SGD",
}
_MOST_OF_THE_FALL = 0.99


def _method_name(method: str, momentum: float, batch_size: int | None) -> str:
    detail = f" with momentum {momentum:g}" * bool(momentum)
    return _NAMES[method] + (f" in batches of {batch_size:,}" if batch_size else detail)


def as_dataset(
    outlook: Outlook, samples: Samples, *, form: str, passes: int, loss: np.ndarray | None
) -> xr.Dataset:
    doubt = _past_the_equation(outlook) if outlook.doubted else None
    bounds, unknown = outlook.bounds, np.full(outlook.steps + 1, np.nan)
    predicted = np.append(outlook.start, unknown[1:]) if doubt else outlook.loss
    lower, upper = bounds or (unknown, unknown)
    withheld = _withheld(outlook, doubt, bounded=bounds is not None)
    variables = {
        "predicted_loss": ("step", predicted),
        "lower_bound": ("step", lower),
        "upper_bound": ("step", upper),
        "predicted_final_loss": ("trial_step", outlook.final_losses),
        "step_size": outlook.optimizer.step,
        "stable": outlook.stable,
        "largest_step": outlook.limits.largest,
        "safe_step": outlook.limits.safe,
        "recommended_step": outlook.recommended_step,
        "steps_needed": math.nan if "steps_needed" in withheld else outlook.steps_needed,
        "vouched_steps": 0 if doubt else outlook.vouched_steps,
        "top_eigenvalue": outlook.estimate.hessian.top,
        "passes": passes,
    }
    if loss is not None:
        variables["loss"] = "step", loss
    how = "through the Gram matrix" if form == GRAM else "by Lanczos"
    sentences = [
        f"{samples.n:,} samples of {samples.p:,} feature{'s' * (samples.p > 1)}, in {passes:,} "
        f"pass{'es' * (passes > 1)} {how}.",
        *_course(outlook, predicted, doubt),
        _step_sizes(outlook),
        *([] if loss is None else [_comparison(outlook, predicted, loss)]),
        *samples.table.attrs.get("notes", []),
    ]
    attrs = samples.description | {"form": form, "withheld": withheld}
    coordinates = {"step": np.arange(outlook.steps + 1), "trial_step": outlook.trial_steps}
    return xr.Dataset(variables, coordinates, attrs | {"summary": " ".join(sentences)})


def _past_the_equation(outlook: Outlook) -> str:
    return (
        f"SGD's equation holds for step sizes under {outlook.limits.trusted:.4g} here. Past that, "
        "long rows or a few strong directions change the batches' noise. Use a smaller step or "
        "larger batches."
    )


def _step_sizes(outlook: Outlook) -> str:
    safe, largest = f"{outlook.limits.safe:.4g}", f"{outlook.limits.largest:.4g}"
    unstable = f", those over {largest} are not" * (safe != largest)
    return (
        f"Step sizes under {safe} are stable{unstable}, and {outlook.recommended_step:.4g} is "
        "recommended."
    )


def _withheld(outlook: Outlook, doubt: str | None, *, bounded: bool) -> dict[str, str]:
    reasons = {}
    if doubt:
        reasons["predicted_loss"] = doubt
    elif outlook.vouched_steps < outlook.steps:
        reasons["predicted_loss"] = _past_the_horizon(outlook)
    if not bounded:
        reason = "Bounds hold for plain gradient descent alone."
        reasons |= dict.fromkeys(("lower_bound", "upper_bound"), reason)
    if outlook.optimizer.batch_size:
        reasons["steps_needed"] = "The gradient of SGD stays noisy at a fixed step size."
    elif math.isnan(outlook.steps_needed):
        reasons["steps_needed"] = "It lies past the steps that were forecast. Raise steps."
        if outlook.halting_times[0] <= outlook.steps:
            reasons["steps_needed"] = "The two quadrature rules disagree on it. Raise max_passes."
    return reasons


def _past_the_horizon(outlook: Outlook) -> str:
    return (
        f"Steps after {outlook.vouched_steps:,} are beyond what it can vouch for: there its two "
        f"rules differ by over {AGREEMENT:.1%}.{' Raise max_passes.' * outlook.stable}"
    )


def _course(outlook: Outlook, predicted: np.ndarray, doubt: str | None) -> list[str]:
    run: Optimizer = outlook.optimizer
    subject = (
        f"{_method_name(run.method, run.momentum, run.batch_size)} at step size {run.step:.4g}"
    )
    if not outlook.stable:
        return [f"{subject} {'will' if outlook.diverges else 'may'} diverge."]
    if doubt:
        return [f"{subject} is not forecast. {doubt}"]
    last = outlook.vouched_steps
    start, end = predicted[0], predicted[last]
    reached = f"{end:.4g}"
    if end < outlook.rounding:
        reached = f"under {2 * outlook.rounding:.1g}, the limit of rounding,"
    taken = f"{last:,} step{'s' * (last != 1)}"
    sentences = [f"{subject} takes the loss from {start:.4g} to {reached} in {taken}."]
    if last < outlook.steps:
        sentences.append(_past_the_horizon(outlook))
    elif end < start:
        short = np.flatnonzero(start - predicted < _MOST_OF_THE_FALL * (start - end))
        sentences.append(f"{_MOST_OF_THE_FALL:.0%} of that fall is over by step {short[-1] + 1:,}.")
    if not run.batch_size:
        needed, early = outlook.steps_needed, outlook.halting_times[0]
        when = f"at step {needed:,.0f}" if math.isfinite(needed) else "after step 10¹⁰, if ever"
        if math.isnan(needed):
            when = f"after step {min(early, last):,.0f}"
        sentences.append(f"The gradient falls to {outlook.tol:g} of its first size {when}.")
    return sentences


def _comparison(outlook: Outlook, predicted: np.ndarray, loss: np.ndarray) -> str:
    if np.isnan(loss[-1]):
        return f"The real run blew up, and was stopped at step {np.isfinite(loss).sum() - 1:,}."
    compared = np.isfinite(predicted) & (loss * AGREEMENT > outlook.rounding)
    ending = f"The real run ended at {loss[-1]:.4g}"
    if not compared.any():
        return f"{ending}."
    error = np.abs(predicted[compared] / loss[compared] - 1)
    if outlook.optimizer.batch_size:
        return f"{ending}, typically {np.median(error):.1%} from the forecast of its mean."
    return f"{ending}, and the forecast is within {max(100 * error.max(), 0.001):.2g}% of it."
