"""Check and time the CUDA backend on another machine, which has a GPU."""
