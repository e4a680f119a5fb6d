"""Fine-tunes a small pretrained model to tell good reviews from bad. It knows nothing of jobkit."""

import argparse
import hashlib

from datasets import load_dataset
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
    set_seed,
)

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--log-every", type=int, default=10)
options = parser.parse_args()

set_seed(42)
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2)
reviews = load_dataset("csv", data_files="reviews.csv", split="train")
reviews = reviews.map(lambda batch: tokenizer(batch["text"], truncation=True), batched=True)

arguments = TrainingArguments(
    output_dir="results",
    max_steps=options.steps,
    per_device_train_batch_size=4,
    learning_rate=2e-5,
    warmup_steps=10,
    logging_steps=options.log_every,
    disable_tqdm=True,
)
trainer = Trainer(model, arguments, data_collator=DataCollatorWithPadding(tokenizer), train_dataset=reviews)
trainer.train()
trainer.save_model("model")

weights = b"".join(parameter.detach().cpu().numpy().tobytes() for parameter in model.parameters())
print(f"finished {trainer.state.global_step} steps, weights {hashlib.sha256(weights).hexdigest()[:16]}")
