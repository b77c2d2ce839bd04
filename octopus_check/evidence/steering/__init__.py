"""From a sweep's interventions to the edits that the engine applies."""
