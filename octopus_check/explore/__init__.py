"""Commands that go from a behaviour, a feature or a file of results to claims, on the same engine, cache and checks."""
