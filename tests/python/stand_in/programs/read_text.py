"""rapidocr, with the models that it carries. Named by their files, they are never looked for elsewhere."""

from pathlib import Path

import numpy as np
import rapidocr
from PIL import Image, ImageDraw, ImageFont

from tests.python.stand_in.programs.common import SENTENCES, save

page = Image.new("RGB", (720, 240), "white")
for line, sentence in enumerate(SENTENCES):
    ImageDraw.Draw(page).text((20, 25 + 70 * line), sentence, "black", ImageFont.load_default(32))
models = Path(rapidocr.__file__).with_name("models")
files = {f"{stage}.model_path": str(next(models.glob(f"*_{stage.lower()}_*.onnx"))) for stage in ("Det", "Cls", "Rec")}
read = rapidocr.RapidOCR(params=files)(np.asarray(page))
assert "guitar" in read.txts[0]
save(texts=read.txts, boxes=read.boxes, scores=read.scores)
