"""A sweep's samples from the rows of other people's files."""
