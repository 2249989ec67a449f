"""Tests that drive the `ortlite` command, which $ORTLITE names."""

import os

# onnxruntime reads this when it is first imported, and otherwise reports its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
