"""Predictions of random matrix theory, as vectorised functions and SciPy-style distributions."""

from rmtdist.theory.budget import Baselines, Split, best_split, equal_cost_alignments
from rmtdist.theory.classical import MarchenkoPastur, Semicircle
from rmtdist.theory.covariance import GeneralCovariance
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

__all__ = [
    "Baselines",
    "ClassSpikes",
    "GeneralCovariance",
    "Law",
    "MarchenkoPastur",
    "PuncturedEstimate",
    "PuncturedLaw",
    "Semicircle",
    "SpectralLaw",
    "Split",
    "TracyWidom",
    "best_split",
    "class_spikes",
    "equal_cost_alignments",
    "punctured_alignment",
    "punctured_edge",
    "punctured_eigenvalue",
    "punctured_error",
    "punctured_estimate",
    "punctured_strength",
    "punctured_threshold",
    "required_alignment",
    "spike_alignment",
    "spike_location",
    "spike_sample_alignment",
    "spike_strength",
    "spike_threshold",
    "top_eigenvalue_pvalue",
    "top_eigenvalue_scaling",
    "two_class_error",
]
