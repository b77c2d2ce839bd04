"""A loaded model, its passes over texts, and the hooks that read and steer them."""
