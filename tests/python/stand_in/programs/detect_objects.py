"""ultralytics, with a seeded YOLO11n."""

import shutil
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from ultralytics import ASSETS, YOLO

from tests.python.stand_in.programs.common import made_once, save

PICTURES = ASSETS / "bus.jpg", ASSETS / "zidane.jpg"


def export(folder: Path) -> None:
    torch.manual_seed(0)
    detector = YOLO("yolo11n.yaml")
    # Its norms take their statistics from the pictures, which would else fade away on their way through the layers.
    # At their full scale, random layers would magnify every rounding error, and the scores would all be 1.
    for layer in detector.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            layer.weight.data.fill_(0.3)
    pixels = np.array([ImageOps.pad(Image.open(file), (320, 320), color=(114, 114, 114)) for file in PICTURES])
    with torch.no_grad():
        detector.model.train()(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
    shutil.move(detector.export(format="onnx", imgsz=320, dynamic=True, simplify=False), folder / "model.onnx")


model = YOLO(made_once("yolo", export) / "model.onnx", task="detect")
found = [model(file, imgsz=320, conf=1e-6, max_det=5)[0].boxes for file in PICTURES]
save(**{part: np.concatenate([getattr(boxes, part).numpy() for boxes in found]) for part in ("xyxy", "conf", "cls")})
