"""Files and random models in, labelled arrays out."""

from rmtdist.data.opening import open_samples

__all__ = ["open_samples"]
