"""Checks ortlite on seeded random graphs, which match the optimizer's patterns or nearly do.

The mode `peer` draws from most operators, on moderate data of changing shapes, and compares with onnxruntime. The mode
`bounds` draws from those with fast kernels, on whole numbers, masks and outliers, and compares each element with
float64, within a bound that only its own window sets. Both run each graph in float16 too.
"""

import os

from tests.python import binding as binding  # It puts the build's ortlite on the path.

# The seeds run side by side instead. numpy reads this when it is first imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
