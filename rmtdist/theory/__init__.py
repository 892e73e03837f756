"""Predictions of random matrix theory, as vectorised functions and SciPy-style distributions."""

from rmtdist.lazy import on_first_use
from rmtdist.theory.budget import Baselines, Split, best_split, equal_cost_alignments
from rmtdist.theory.classical import MarchenkoPastur, Semicircle
from rmtdist.theory.covariance import GeneralCovariance
from rmtdist.theory.graph_blocks import BlockSpectrum, block_model_spectrum, sparse_threshold
from rmtdist.theory.graph_degrees import (
    AlphaEstimate,
    estimate_alpha,
    l_alpha_bulk,
    regularized_bulk,
    scaled_bulk,
)
from rmtdist.theory.graph_laws import GraphLaw, LAlphaLaw
from rmtdist.theory.law import Law, SpectralLaw
from rmtdist.theory.mixtures import ClassSpikes, class_spikes, required_alignment, two_class_error
from rmtdist.theory.puncturing import (
    PuncturedEstimate,
    PuncturedLaw,
    punctured_alignment,
    punctured_edge,
    punctured_eigenvalue,
    punctured_error,
    punctured_estimate,
    punctured_strength,
    punctured_threshold,
)
from rmtdist.theory.spikes import (
    spike_alignment,
    spike_location,
    spike_sample_alignment,
    spike_strength,
    spike_threshold,
)
from rmtdist.theory.tracy_widom import TracyWidom, top_eigenvalue_pvalue, top_eigenvalue_scaling

# These need SciPy, which takes longer to import than a small job runs.
_HOMES = {
    "Contrast": "kernel_classifiers",
    "EchoStateNetwork": "echo_state",
    "Maronna": "robust",
    "Mixture": "kernel_mixture",
    "QuadraticKernel": "kernel_expansion",
    "RandomFeatures": "random_features",
    "RegularizedTyler": "robust",
    "SpikedLeastSquares": "training",
    "analytical_shrinkage": "shrinkage",
    "best_kernel": "kernel_classifiers",
    "best_tyler_shrinkage": "robust",
    "centered_kernel_scores": "kernel_classifiers",
    "concentration_point": "kernel_expansion",
    "expand_kernel": "kernel_expansion",
    "expected_kernel": "activations",
    "false_alarm_rate": "robust",
    "fit_spikes": "shrinkage",
    "kernel_spikes": "kernel_clustering",
    "least_shrinkage_loss": "shrinkage",
    "lssvm_scores": "kernel_classifiers",
    "memory_curve": "echo_state",
    "nonlinear_shrinkage": "shrinkage",
    "propagation_scores": "kernel_classifiers",
    "random_equivalent": "kernel_mixture",
    "recall_errors": "echo_state",
    "shape_spike": "kernel_clustering",
    "source_estimates": "robust",
    "spiked_shrinkage": "shrinkage",
    "thresholded_edge": "thresholding",
}
__getattr__ = on_first_use(__name__, _HOMES)

__all__ = [
    "AlphaEstimate",
    "Baselines",
    "BlockSpectrum",
    "ClassSpikes",
    "GeneralCovariance",
    "GraphLaw",
    "LAlphaLaw",
    "Law",
    "MarchenkoPastur",
    "PuncturedEstimate",
    "PuncturedLaw",
    "Semicircle",
    "SpectralLaw",
    "Split",
    "TracyWidom",
    "best_split",
    "block_model_spectrum",
    "class_spikes",
    "equal_cost_alignments",
    "estimate_alpha",
    "l_alpha_bulk",
    "punctured_alignment",
    "punctured_edge",
    "punctured_eigenvalue",
    "punctured_error",
    "punctured_estimate",
    "punctured_strength",
    "punctured_threshold",
    "regularized_bulk",
    "required_alignment",
    "scaled_bulk",
    "sparse_threshold",
    "spike_alignment",
    "spike_location",
    "spike_sample_alignment",
    "spike_strength",
    "spike_threshold",
    "top_eigenvalue_pvalue",
    "top_eigenvalue_scaling",
    "two_class_error",
]
__all__ += [*_HOMES]


def __dir__() -> list[str]:
    return __all__
