"""magika."""

import io
import json
from pathlib import Path

import numpy as np
from magika import Magika

from tests.python.stand_in.programs.common import SENTENCES, save

table = "\n".join(f"{row},{row * row},{SENTENCES[row % 3]}" for row in range(60))
np.save(array := io.BytesIO(), np.arange(1000.0))
contents = [Path(json.__file__).read_bytes(), json.dumps({"rows": table.split("\n")}).encode(), table.encode()]
magika = Magika()
found = [magika.identify_bytes(content) for content in [*contents, array.getvalue()]]
assert found[0].output.label == "python"
save(labels=[str(each.dl.label) for each in found], scores=[each.score for each in found])
