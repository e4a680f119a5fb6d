"""Makes points on three interleaved spirals, to be told apart."""

import math
import os

import torch

ARMS, POINTS = 3, 3000

torch.manual_seed(0)
arms, radii = torch.randint(ARMS, (POINTS,)), torch.rand(POINTS) * 0.9 + 0.1
angles = 5 * radii + 2 * math.pi * arms / ARMS + 0.15 * torch.randn(POINTS)
points = torch.stack([radii * angles.cos(), radii * angles.sin()], dim=1)
for name, part in {"train": slice(2400), "test": slice(2400, None)}.items():
    torch.save((points[part].clone(), arms[part].clone()), f"{os.environ['JOBKIT_OUTPUT_DIR']}/{name}.pt")
