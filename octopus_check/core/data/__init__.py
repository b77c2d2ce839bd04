"""Plain data that passes between the layers. None of it needs torch."""
