"""Keeps a GPU in one of the states that the agent has to tell apart. The argument names it."""

import os
import sys
import time

import torch
import torch.distributed as dist


def ready():
    torch.cuda.synchronize()
    os.write(1, b"ready\n")


def holding():
    memory = torch.zeros(4 << 30, dtype=torch.uint8, device="cuda")
    ready()
    time.sleep(600)
    return memory


def train(width):
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(4))).cuda()
    optimizer, batch = torch.optim.Adam(model.parameters()), torch.randn(width, width, device="cuda")
    for step in range(10**9):
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            model(batch).square().mean().backward()
        optimizer.step()
        if not step:
            ready()


def waiting():
    """Rank 1 never joins the second all-reduce."""
    dist.init_process_group("nccl")
    numbers = torch.ones(1 << 20, device="cuda")
    dist.all_reduce(numbers)
    ready()
    if dist.get_rank():
        time.sleep(600)
    dist.all_reduce(numbers)
    numbers[0].item()


{"holding": holding, "large": lambda: train(4096), "small": lambda: train(32), "waiting": waiting}[sys.argv[1]]()
