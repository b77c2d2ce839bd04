"""Finding and identifying the files of models and SAEs, with no torch."""
