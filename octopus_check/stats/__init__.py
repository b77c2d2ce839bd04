"""Statistics on plain arrays. Leading axes are independent data sets, so simulations run the very same code."""
