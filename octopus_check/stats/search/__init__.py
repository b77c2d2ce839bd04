"""Searches for where a claim fails. They see only numbered choices and scores, so they run with no model too."""
