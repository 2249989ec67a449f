"""Tiny seeded models of the searches, and the cases that run them."""
