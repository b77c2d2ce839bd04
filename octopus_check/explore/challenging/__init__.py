"""The parts of `challenge`: what it may change about a check, and the trial claims that make those changes."""
