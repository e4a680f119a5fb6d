"""An ordinary Lightning script. The argument is JSON, with the Trainer's arguments and a few options."""

import importlib
import json
import os
import random
import signal
import sys

import torch
import torchmetrics
from probe import fingerprint, reached
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset

options = json.loads(sys.argv[1])
use = options.pop("use", [])
L = importlib.import_module(options.pop("library", "pytorch_lightning"))


class Noisy(Dataset):
    def __init__(self, count):
        self.points = torch.randn(count, 4)

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        return self.points[index] + 0.1 * torch.randn(4), self.points[index].sum(0, keepdim=True), index


class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return (self.rows[index] for index in random.sample(range(len(self.rows)), len(self.rows)))


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 1))
        self.error = torchmetrics.MeanAbsoluteError()
        self.losses, self.stage, self.lr = [], "", float(os.environ.get("RATE", "0.01"))

    def training_step(self, batch, index):
        guess = self.layers(batch[0])
        loss = nn.functional.mse_loss(guess, batch[1])
        self.error(guess, batch[1])
        self.log_dict({"loss": loss, "error": self.error}, on_epoch=True)
        self.losses.append(loss.detach())
        reached(f"rate {self.trainer.optimizers[0].param_groups[0]['lr']:.3g}", self.global_rank)
        reached(f"rows {batch[2].tolist()}", self.global_rank)
        reached(f"{self.stage}step {self.current_epoch}.{index}", self.global_rank)
        return loss

    def on_train_epoch_end(self):
        self.log("worst", torch.stack(self.losses).max())
        self.losses.clear()

    def validation_step(self, batch, index):
        self.log("val_loss", nn.functional.mse_loss(self.layers(batch[0]), batch[1]), sync_dist=True)
        if index == 0 and not self.trainer.sanity_checking:
            reached(f"validating {self.global_step}", self.global_rank)

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), self.lr)
        if "one cycle" in use:
            steps = self.trainer.estimated_stepping_batches
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=steps)
            return [optimizer], [{"scheduler": schedule, "interval": "step"}]
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, float(os.environ.get("GAMMA", "0.7")))]


class ValidateWithOtherWeights(L.Callback):
    """Swaps the weights in place, as the callbacks that keep a moving average do."""

    def on_validation_start(self, trainer, model):
        for parameter in model.parameters():
            parameter.data.neg_()

    on_validation_end = on_validation_start


def main():
    if "unseeded" not in use:
        L.seed_everything(0)
    if "slow loading" in use:
        importlib.import_module("jobkit_task.trainers.data_position").LONGEST_RELOAD_SECONDS = 0
    if "handler" in use:
        signal.signal(signal.SIGTERM, lambda *_: reached("own handler"))
    model, rows = Model(), Noisy(options.pop("examples", 22))
    loading = {"batch_size": 2, **options.pop("loader", {})}
    if "generator" in use:
        loading["generator"] = torch.Generator().manual_seed(1)
    train = DataLoader(Stream(rows), **loading) if "stream" in use else DataLoader(rows, shuffle=True, **loading)
    validation = DataLoader(Noisy(12), batch_size=2)
    for model.stage in ("first ", "second ") if "twice" in use else ("",):
        if "own resume" in use:
            best = L.callbacks.ModelCheckpoint("own", save_last=True, every_n_train_steps=4)
        else:
            best = L.callbacks.ModelCheckpoint(monitor="val_loss")
        callbacks = [best, *[L.callbacks.EarlyStopping("val_loss", 100, patience=2)] * ("early stopping" in use)]
        callbacks += [ValidateWithOtherWeights()] * ("other weights" in use)
        trainer = L.Trainer(**{"accelerator": "cpu", "max_epochs": 3, "callbacks": callbacks, **options})
        if "tuner" in use:
            L.tuner.Tuner(trainer).lr_find(model, train, num_training=14)
        last = "own/last.ckpt" if os.path.exists("own/last.ckpt") else None
        trainer.fit(model, train, validation, ckpt_path=last)
        metrics = {name: round(float(value), 5) for name, value in sorted(trainer.callback_metrics.items())}
        summary = (fingerprint(model), trainer.global_step, os.path.basename(best.best_model_path), metrics)
        reached(f"result: {summary}", trainer.global_rank)


if __name__ == "__main__":
    main()
