"""Real exporter graphs with seeded weights."""
