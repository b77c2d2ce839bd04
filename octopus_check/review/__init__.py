"""`diff`: what changed since a commit, or between two locks or reports."""
