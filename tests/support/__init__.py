"""What several test files or benchmarks share, by subject."""
