"""A fine-tune as the transformers tutorials write it. The argument is JSON: TrainingArguments and a few options."""

import json
import os
import random
import signal
import sys

import numpy
import torch
from probe import fingerprint, reached
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    EarlyStoppingCallback,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TrainerCallback,
    set_seed,
)
from transformers.trainer_utils import get_last_checkpoint

options = json.loads(sys.argv[1])
use = options.pop("use", [])
set_seed(int(os.environ.get("SEED", "0")))


def examples(count):
    return [{"input_ids": torch.randint(1, 50, (8,)), "labels": torch.randint(2, ())} for _ in range(count)]


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(random.sample(self.rows, len(self.rows)))


def mask_some(rows):
    batch = torch.utils.data.default_collate(rows)
    batch["input_ids"] *= torch.rand(batch["input_ids"].shape) > 0.15
    batch["input_ids"][0, int(numpy.random.normal() > 0)] = 1
    return batch


class Report(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        reached(f"rate {kwargs['optimizer'].param_groups[0]['lr']:.3g}", args.process_index)
        reached(f"{stage}step {state.global_step}", args.process_index)

    def on_prediction_step(self, args, state, control, **kwargs):
        reached(f"evaluating {state.global_step}", args.process_index)

    def on_save(self, args, state, control, **kwargs):
        reached(f"own save {state.global_step}", args.process_index)


class OwnTrainer(Seq2SeqTrainer):
    def train(self, *args, **kwargs):
        self.calls = getattr(self, "calls", 0) + 1
        if "own loop" in use:
            self.create_optimizer().step()
            self.optimizer.step()
            sys.exit()
        return super().train(*args, **kwargs)


def on_sigterm(number, frame):
    reached("own handler")
    sys.exit(0)


# An 8-bit optimizer leaves small layers as they are.
inner = 512 if "wide" in use else 8
config = BertConfig(vocab_size=50, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=inner)
model = BertForSequenceClassification(config)
if "lora" in use:
    from peft import LoraConfig, get_peft_model

    model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", r=2, lora_dropout=0.1))
if "handler" in use:
    signal.signal(signal.SIGTERM, on_sigterm)
rows = examples(options.pop("examples", 44))
usual = {
    "output_dir": "out",
    "per_device_train_batch_size": 2,
    "per_device_eval_batch_size": 2,
    "num_train_epochs": 2,
    "learning_rate": float(os.environ.get("RATE", "0.01")),
    "warmup_steps": 2,
    "logging_steps": 4,
    "save_strategy": "no",
    "report_to": [],
    "use_cpu": True,
}
trainer = OwnTrainer(
    model=model,
    args=Seq2SeqTrainingArguments(**{**usual, **options}),
    train_dataset=Stream(rows) if "stream" in use else rows,
    eval_dataset=examples(12),
    data_collator=mask_some,
    callbacks=[Report(), *[EarlyStoppingCallback(3)] * ("early stopping" in use)],
)
reached("ready", trainer.args.process_index)
for stage in ("first ", "second ") if "twice" in use else ("",):
    last = get_last_checkpoint("out") if "own resume" in use and os.path.isdir("out") else None
    if "RESUME" in os.environ:
        last = True
    try:
        result = trainer.train(resume_from_checkpoint=last)
    except BaseException as error:
        reached(f"result: {error!r}")
        raise
    history = [(log["step"], round(log.get("loss", log.get("eval_loss", 0)), 4)) for log in trainer.state.log_history]
    summary = (stage, fingerprint(model), result.global_step, round(result.training_loss, 4), history)
    reached(f"result: {summary}", trainer.args.process_index)
    reached(f"{stage}trained", trainer.args.process_index)
if "predict" in use:
    trainer.data_collator = torch.utils.data.default_collate
    reached(f"answers {trainer.predict(rows[:4]).predictions.flatten().tolist()}", trainer.args.process_index)
