"""A model's files as a network on its devices."""
