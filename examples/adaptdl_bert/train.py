"""A small BERT-style masked language model, trained at whatever size AdaptDL chooses.

WikiText-2 is by Stephen Merity, Caiming Xiong, James Bradbury and Richard Socher, from Wikipedia, under CC BY-SA.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

import adaptdl.env
import adaptdl.torch as adl
import torch
from torch import nn

LENGTH, WIDTH, MAX_WORDS = 32, 64, 20_000
UNKNOWN, MASK, NOT_ASKED = 0, 1, -100


class Bert(nn.Module):  # type: ignore[misc]
    def __init__(self, words: int) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(words, WIDTH), nn.Embedding(LENGTH, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.guess = nn.Linear(WIDTH, words)

    def forward(self, tokens: torch.Tensor, answers: torch.Tensor) -> torch.Tensor:
        asked = answers != NOT_ASKED
        states = self.encoder(self.words(tokens) + self.places.weight)
        return nn.functional.cross_entropy(self.guess(states[asked]), answers[asked])


def read_passages(file: Path) -> tuple[torch.Tensor, int]:
    """Overlapping runs of tokens, and the size of the vocabulary."""
    words = re.findall(r"<unk>|\w+|\S", file.read_text(encoding="utf-8").lower())
    numbers = {word: place for place, (word, _) in enumerate(Counter(words).most_common(MAX_WORDS), start=2)}
    tokens = torch.tensor([numbers.get(word, UNKNOWN) for word in words])
    return tokens.unfold(0, LENGTH, max(1, min(LENGTH, len(words) // 2000))), len(numbers) + 2


def masked(passages: torch.Tensor, words: int, dice: torch.Generator | None = None) -> tuple[torch.Tensor, ...]:
    """As BERT does: 15% of the tokens are asked for, of which 80% are hidden and 10% replaced at random."""
    roll = torch.rand(passages.shape, generator=dice) / 0.15
    tokens = torch.where(roll < 0.9, torch.randint(2, words, passages.shape, generator=dice), passages)
    return tokens.masked_fill(roll < 0.8, MASK), passages.masked_fill(roll >= 1, NOT_ASKED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=600)
    parser.add_argument("--wikitext2", type=Path, metavar="FOLDER", help="holds wiki.train.tokens or wiki.train.raw")
    given = parser.parse_args()
    files = sorted(given.wikitext2.rglob("wiki.train.*")) if given.wikitext2 else [Path(__file__).with_name("text.txt")]
    if not files:
        parser.error(f"{given.wikitext2} has no wiki.train.tokens. Unpack WikiText-2 there.")
    passages, words = read_passages(files[0])

    device = "cuda" if torch.cuda.is_available() else "cpu"
    adl.init_process_group("nccl" if device == "cuda" else "gloo")
    torch.manual_seed(0)
    bert = Bert(words).to(device)
    optimizer = torch.optim.AdamW(bert.parameters(), 1e-3)
    model = adl.AdaptiveDataParallel(bert, optimizer)  # this loads the checkpoint
    loader = adl.AdaptiveDataLoader(passages, batch_size=64, shuffle=True, drop_last=True)
    loader.autoscale_batch_size(256, local_bsz_bounds=(16, 128))
    torch.manual_seed(1000 * adaptdl.env.num_restarts() + adaptdl.env.replica_rank())
    # The same questions every time, so that losses compare across restarts.
    exam = [part.to(device) for part in masked(passages[:128], words, torch.Generator().manual_seed(0))]

    def report(moment: str) -> None:
        if adaptdl.env.replica_rank() == 0:
            with torch.no_grad():
                print(f"{moment}: loss {bert(*exam):.4f}", flush=True)

    report(f"starting {adaptdl.env.num_replicas()} replica(s) on {words} words")
    try:
        for epoch in adl.remaining_epochs_until(given.epochs):
            for batch in loader:
                optimizer.zero_grad()
                model(*(part.to(device) for part in masked(batch, words))).backward()
                optimizer.step()
            report(f"epoch {epoch}")
    except SystemExit:  # how the loader leaves, once it has saved
        report("saved")
        raise
    report("finished")
    if adaptdl.env.replica_rank() == 0:
        torch.save(bert.state_dict(), Path(adaptdl.env.share_path(), "bert.pt"))


if __name__ == "__main__":
    main()
