"""What is known of a claim's SAE and its features, as facts that the lock keeps."""
