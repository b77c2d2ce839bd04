"""octopus.lock: what it holds, its file, and when an entry is stale."""
