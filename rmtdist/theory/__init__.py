"""Predictions of random matrix theory, as vectorised functions and SciPy-style distributions."""

from rmtdist.theory.activations import expected_kernel
from rmtdist.theory.budget import Baselines, Split, best_split, equal_cost_alignments
from rmtdist.theory.classical import MarchenkoPastur, Semicircle
from rmtdist.theory.covariance import GeneralCovariance
from rmtdist.theory.echo_state import EchoStateNetwork, memory_curve, recall_errors
from rmtdist.theory.graph_blocks import BlockSpectrum, block_model_spectrum, sparse_threshold
from rmtdist.theory.graph_degrees import (
    AlphaEstimate,
    estimate_alpha,
    l_alpha_bulk,
    regularized_bulk,
    scaled_bulk,
)
from rmtdist.theory.graph_laws import GraphLaw, LAlphaLaw
from rmtdist.theory.kernel_classifiers import (
    Contrast,
    best_kernel,
    centered_kernel_scores,
    lssvm_scores,
    propagation_scores,
)
from rmtdist.theory.kernel_clustering import kernel_spikes, shape_spike
from rmtdist.theory.kernel_expansion import QuadraticKernel, concentration_point, expand_kernel
from rmtdist.theory.kernel_mixture import Mixture, random_equivalent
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
from rmtdist.theory.random_features import RandomFeatures
from rmtdist.theory.robust import (
    Maronna,
    RegularizedTyler,
    best_tyler_shrinkage,
    false_alarm_rate,
    source_estimates,
)
from rmtdist.theory.shrinkage import (
    analytical_shrinkage,
    fit_spikes,
    least_shrinkage_loss,
    nonlinear_shrinkage,
    spiked_shrinkage,
)
from rmtdist.theory.spikes import (
    spike_alignment,
    spike_location,
    spike_sample_alignment,
    spike_strength,
    spike_threshold,
)
from rmtdist.theory.thresholding import thresholded_edge
from rmtdist.theory.tracy_widom import TracyWidom, top_eigenvalue_pvalue, top_eigenvalue_scaling
from rmtdist.theory.training import SpikedLeastSquares

__all__ = [
    "AlphaEstimate",
    "Baselines",
    "BlockSpectrum",
    "ClassSpikes",
    "Contrast",
    "EchoStateNetwork",
    "GeneralCovariance",
    "GraphLaw",
    "LAlphaLaw",
    "Law",
    "MarchenkoPastur",
    "Maronna",
    "Mixture",
    "PuncturedEstimate",
    "PuncturedLaw",
    "QuadraticKernel",
    "RandomFeatures",
    "RegularizedTyler",
    "Semicircle",
    "SpectralLaw",
    "SpikedLeastSquares",
    "Split",
    "TracyWidom",
    "analytical_shrinkage",
    "best_kernel",
    "best_split",
    "best_tyler_shrinkage",
    "block_model_spectrum",
    "centered_kernel_scores",
    "class_spikes",
    "concentration_point",
    "equal_cost_alignments",
    "estimate_alpha",
    "expand_kernel",
    "expected_kernel",
    "false_alarm_rate",
    "fit_spikes",
    "kernel_spikes",
    "l_alpha_bulk",
    "least_shrinkage_loss",
    "lssvm_scores",
    "memory_curve",
    "nonlinear_shrinkage",
    "propagation_scores",
    "punctured_alignment",
    "punctured_edge",
    "punctured_eigenvalue",
    "punctured_error",
    "punctured_estimate",
    "punctured_strength",
    "punctured_threshold",
    "random_equivalent",
    "recall_errors",
    "regularized_bulk",
    "required_alignment",
    "scaled_bulk",
    "shape_spike",
    "source_estimates",
    "sparse_threshold",
    "spike_alignment",
    "spike_location",
    "spike_sample_alignment",
    "spike_strength",
    "spike_threshold",
    "spiked_shrinkage",
    "thresholded_edge",
    "top_eigenvalue_pvalue",
    "top_eigenvalue_scaling",
    "two_class_error",
]
