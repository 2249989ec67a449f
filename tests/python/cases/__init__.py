"""Small models with their right answers, as folders for `tests.python.check`."""
