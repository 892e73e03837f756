"""Linear echo-state networks: ``x_t = W·x_{t-1} + m·u_t + noise``, read out by least squares."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.checks import one_of, whole_number
from rmtdist.errors import InputError
from rmtdist.theory.parameters import (
    Floats,
    finite,
    non_negative,
    numbers,
    positive,
    require,
    single,
)
from rmtdist.theory.random_features import as_columns

RESERVOIRS = ("orthogonal", "gaussian", "symmetric")
type Seed = int | np.random.Generator | None


class ReadoutErrors(NamedTuple):
    """Mean squared errors, with the axes of ``noise`` and then one for the targets' columns."""

    training_error: Floats
    test_error: Floats


class EchoStateNetwork:
    """A stable reservoir W with input weights m. ``noise`` is the variance that a step adds.

    Targets belong to the last steps of their inputs, so the extra inputs are the washout.
    """

    def __init__(self, weights: ArrayLike, input_weights: ArrayLike) -> None:
        self.weights = finite("weights", weights)
        self.input_weights = finite("input_weights", input_weights)
        if not self.weights.size or self.weights.shape != 2 * (self.input_weights.size,):
            raise InputError(
                "weights must be N × N and input_weights hold N numbers, but their shapes are "
                f"{self.weights.shape} and {self.input_weights.shape}."
            )
        self.input_weights = self.input_weights.ravel()
        self.covariance = _stationary_covariance(self.weights)
        """S₀, that of the states under unit noise and no input."""

    @classmethod
    def random(
        cls, size: int, scale: ArrayLike = 0.9, *, kind: str = "orthogonal", seed: Seed = 0
    ) -> EchoStateNetwork:
        """A reservoir of spectral radius ``scale``, with m of length 1 in a random direction.

        Several scales give independent blocks of equal size: repeat one to give it a larger share.
        """
        rng, kind = np.random.default_rng(seed), one_of("kind", kind, RESERVOIRS)
        scales = _scales(scale)
        weights = np.zeros((whole_number("size", size, least=len(scales)),) * 2)
        for neurons, radius in zip(
            np.array_split(np.arange(size), len(scales)), scales, strict=True
        ):
            weights[np.ix_(neurons, neurons)] = radius * _unit_radius(rng, len(neurons), kind)
        direction = rng.standard_normal(size)
        return cls(weights, direction / np.linalg.norm(direction))

    def states(self, inputs: ArrayLike, *, noise: float = 0.0, seed: Seed = 0) -> Floats:
        """The state after each input, a row each. The noise is stationary from the start."""
        variance = single("noise", non_negative("noise", noise))
        states = self._driven(inputs)
        if variance:
            states += np.sqrt(variance) * self._disturbed(len(states), np.random.default_rng(seed))
        return states

    def simulated_errors(
        self,
        inputs: ArrayLike,
        targets: ArrayLike,
        test_inputs: ArrayLike,
        test_targets: ArrayLike,
        *,
        noise: ArrayLike,
        seed: Seed = 0,
    ) -> ReadoutErrors:
        """Train the readout of least norm, on one draw of the noise scaled to each variance."""
        rng, variances = np.random.default_rng(seed), positive("noise", noise)
        clean, wanted, test_clean, test_wanted = self._task(
            inputs, targets, test_inputs, test_targets
        )
        draw, test_draw = self._disturbed(len(clean), rng), self._disturbed(len(test_clean), rng)
        found = np.empty((2, variances.size, wanted.shape[1]))
        for index, deviation in enumerate(np.sqrt(variances.flat)):
            states, test_states = clean + deviation * draw, test_clean + deviation * test_draw
            readout = _least_squares(states, wanted)
            found[0, index] = ((wanted - states @ readout) ** 2).mean(axis=0)
            found[1, index] = ((test_wanted - test_states @ readout) ** 2).mean(axis=0)
        return ReadoutErrors(*found.reshape(2, *variances.shape, *np.shape(targets)[1:]))

    def predicted_errors(
        self,
        inputs: ArrayLike,
        targets: ArrayLike,
        test_inputs: ArrayLike,
        test_targets: ArrayLike,
        *,
        noise: ArrayLike,
    ) -> ReadoutErrors:
        """The mean of `simulated_errors` over the noise, for any stable W and any signals."""
        from rmtdist.theory.echo_noise import NoiseEquivalent

        variances = positive("noise", noise)
        task = self._task(inputs, targets, test_inputs, test_targets)
        steps, size = task[0].shape
        if abs(steps - size) < 0.02 * size:
            raise InputError(
                f"With {steps:,} training steps and {size:,} neurons the test error diverges. "
                "Make them differ by at least 2%."
            )
        found = NoiseEquivalent(self.weights, self.covariance, steps).errors(
            *task, variances.ravel()
        )
        return ReadoutErrors(*found.reshape(2, *variances.shape, *np.shape(targets)[1:]))

    def memory_curve(self, delays: int) -> Floats:
        """``D_τ = mᵀ(W^τ)ᵀS₀⁻¹W^τ·m`` for the first ``delays`` values of τ, from 0.

        It is the signal-to-noise ratio, at unit noise, with which the state holds that past input.
        """
        echoes = self._driven(np.eye(1, whole_number("delays", delays))[0])
        return np.vecdot(echoes, np.linalg.solve(self.covariance, echoes.T).T)

    def _task(
        self, inputs: ArrayLike, targets: ArrayLike, test_inputs: ArrayLike, test_targets: ArrayLike
    ) -> tuple[Floats, Floats, Floats, Floats]:
        states, wanted = self._aligned(inputs, "targets", targets, None)
        return (
            states,
            wanted,
            *self._aligned(test_inputs, "test_targets", test_targets, wanted.shape[1]),
        )

    def _aligned(
        self, inputs: ArrayLike, name: str, targets: ArrayLike, columns: int | None
    ) -> tuple[Floats, Floats]:
        states, wanted = self._driven(inputs), np.atleast_1d(numbers(name, targets))
        wanted = as_columns(name, wanted, min(len(wanted), len(states)) or 1, columns)
        return states[-len(wanted) :], wanted

    def _driven(self, inputs: ArrayLike) -> Floats:
        signal = finite("inputs", inputs)
        if signal.ndim != 1 or not signal.size:
            raise InputError(f"inputs must be one series of numbers, but has shape {signal.shape}.")
        return self._echoed(np.outer(signal, self.input_weights))

    def _disturbed(self, steps: int, rng: np.random.Generator) -> Floats:
        kicks = rng.standard_normal((steps, len(self.weights)))
        kicks[0] = np.linalg.cholesky(self.covariance) @ kicks[0]
        return self._echoed(kicks)

    def _echoed(self, kicks: Floats) -> Floats:
        for step in range(1, len(kicks)):
            kicks[step] += self.weights @ kicks[step - 1]
        return kicks


def memory_curve(delay: ArrayLike, scale: ArrayLike) -> Floats:
    """``D_τ`` of a large orthogonal reservoir: the mean of ``(1 - σ²)·σ^(2τ)`` over its scales.

    It sums to 1 over the delays. The memory capacity at ``c = N/n < 1`` is ``D_τ/(1 - c)``.
    """
    squares = _scales(scale) ** 2
    return ((1 - squares) * squares ** non_negative("delay", delay)[..., None]).mean(axis=-1)


def recall_errors(memory: ArrayLike, *, noise: ArrayLike, ratio: ArrayLike) -> ReadoutErrors:
    """Errors in recalling a white input of variance 1, from the `memory_curve` at its delay.

    They hold for orthogonal and Gaussian reservoirs with ``ratio = N/n`` below 1.
    """
    c = numbers("ratio", ratio)
    require("ratio", c, (c >= 0) & (c < 1), "at least 0 and below 1")
    loss = 1 / (1 + non_negative("memory", memory) / positive("noise", noise))
    return ReadoutErrors((1 - c) * loss, loss / (1 - c))


def _scales(scale: ArrayLike) -> Floats:
    scales = numbers("scale", scale).ravel()
    if not scales.size:
        raise InputError("scale is empty. Give a spectral radius, such as 0.9.")
    return require("scale", scales, (scales >= 0) & (scales < 1), "at least 0 and below 1")


def _unit_radius(rng: np.random.Generator, size: int, kind: str) -> Floats:
    matrix = rng.standard_normal((size, size))
    if kind == "orthogonal":
        basis, triangle = np.linalg.qr(matrix)
        return basis * np.sign(triangle.diagonal())
    if kind == "symmetric":
        matrix = matrix + matrix.T
        return matrix / np.abs(np.linalg.eigvalsh(matrix)).max()
    return matrix / np.abs(np.linalg.eigvals(matrix)).max()


def _stationary_covariance(weights: Floats) -> Floats:
    """``Σ W^q·(W^q)ᵀ``, doubling the number of terms at each step."""
    total, power = np.eye(len(weights)), weights
    with np.errstate(all="ignore"):
        for _ in range(30):
            if np.linalg.norm(power) < 1e-8:
                return total
            total, power = total + power @ total @ power.T, power @ power
    raise InputError(
        "The reservoir never forgets: the spectral radius of its weights is not below 1. Divide "
        "them by a little more than abs(numpy.linalg.eigvals(weights)).max()."
    )


def _least_squares(states: Floats, targets: Floats) -> Floats:
    from scipy.linalg import lstsq

    return lstsq(states, targets, lapack_driver="gelsy", check_finite=False)[0]
