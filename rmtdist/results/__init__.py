"""Results to and from disk, with their provenance."""

from rmtdist.results.provenance import FORMAT_VERSION, describe
from rmtdist.results.saving import check_destination, save_results
from rmtdist.results.store import open_results

__all__ = ["FORMAT_VERSION", "check_destination", "describe", "open_results", "save_results"]
