"""Claims about sparse-autoencoder features, written in YAML and checked by pytest."""
