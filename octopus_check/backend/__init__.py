"""Model work: its protocol, the cache around it, and where models and SAEs come from."""
