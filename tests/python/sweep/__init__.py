"""Runnable cases for every operator at every version and element type."""
