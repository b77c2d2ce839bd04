"""From a behaviour to claim files: the paper's pipeline, on the same engine, cache and checks as claims."""
