"""What users ask for: spectra and clusters. Each module loads on first use."""
