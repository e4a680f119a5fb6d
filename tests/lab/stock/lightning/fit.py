"""A Lightning script that knows nothing of jobkit. Its flags go to the Trainer only if they are given."""

import argparse
import hashlib
import time

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--devices", type=int, default=argparse.SUPPRESS)
parser.add_argument("--pause", type=float, default=0.15)
options = vars(parser.parse_args())
pause = options.pop("pause")


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 32), nn.Dropout(0.2), nn.ReLU(), nn.Linear(32, 1))

    def training_step(self, batch, _):
        time.sleep(pause)
        print(f"rank {self.global_rank} of {self.trainer.world_size} step {self.global_step};\n", end="")
        return nn.functional.mse_loss(self.layers(batch[0]), batch[1])

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), 0.01)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.8)]


lightning.seed_everything(1)
model = Regression()
data = DataLoader(TensorDataset(torch.randn(240, 8), torch.randn(240, 1)), batch_size=4, shuffle=True)
lightning.Trainer(max_epochs=4, enable_progress_bar=False, **options).fit(model, data)
weights = b"".join(parameter.detach().numpy().tobytes() for parameter in model.parameters())
print(f"finished, weights {hashlib.sha256(weights).hexdigest()[:16]}\n", end="")
