"""SAEs of every trainer, as one class."""
