"""Users of other packages, who know nothing of ortlite. Each is run as `PROGRAM OUT.npz CACHE`."""
