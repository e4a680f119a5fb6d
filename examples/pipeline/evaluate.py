"""Fails if the model is poor, so that it is not served. Keeps a request and the answer that it should get."""

import json
import os
import sys
from pathlib import Path

import torch

LEAST_ACCURACY = 0.9

points, arms = torch.load(f"{os.environ['JOBKIT_INPUT_PREPARE']}/test.pt")
model = torch.export.load(f"{os.environ['JOBKIT_INPUT_TRAIN']}/model.pt2").module()
accuracy = (model(points).argmax(dim=1) == arms).float().mean().item()
print(f"accuracy {accuracy:.3f}")
sample = {"instances": points[:3].tolist(), "predictions": model(points[:3]).tolist()}
Path(os.environ["JOBKIT_OUTPUT_DIR"], "sample.json").write_text(json.dumps(sample))
sys.exit(0 if accuracy >= LEAST_ACCURACY else f"That is below {LEAST_ACCURACY}.")
