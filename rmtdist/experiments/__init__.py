"""The cells that the files in ``workflows/`` name. Each simulates, measures and predicts."""
