"""Project checks and generators."""
