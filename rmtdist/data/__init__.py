"""Files and random models in, labelled arrays out."""

from rmtdist.data.examples import example_table
from rmtdist.data.generators import gaussian_mixture, spiked_model
from rmtdist.data.opening import open_samples

__all__ = ["example_table", "gaussian_mixture", "open_samples", "spiked_model"]
