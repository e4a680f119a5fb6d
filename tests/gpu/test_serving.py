"""The model server's loader, with models that were exported on either device."""

import pytest

PROGRAM = """
import pathlib, sys, numpy, torch
from jobkit_workbench import models

class Model(torch.nn.Linear):
    def forward(self, points):
        return super().forward(points) + torch.arange(2, device=points.device)

model, points = Model(3, 2).to(sys.argv[1]), torch.randn(4, 3, device=sys.argv[1])
torch.export.save(torch.export.export(model, (points,)), "model.pt2")
answer = models.load(pathlib.Path())["serving_default"].run({"points": points.tolist()})["output_0"]
print("rank 0: result:", numpy.allclose(answer, model(points).tolist(), atol=1e-5), torch.cuda.memory_allocated() > 0)
"""


@pytest.mark.parametrize("exported_on", ["cpu", "cuda"])
def test_a_model_is_served_from_the_gpu(new_job, exported_on):
    assert new_job(["-c", PROGRAM, exported_on]).finish().results == ["result: True True"]
