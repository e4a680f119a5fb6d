import torch
from accelerate import Accelerator

accelerator = Accelerator()
total = accelerator.reduce(torch.tensor(accelerator.process_index + 1.0), "sum")
print(f"rank {accelerator.process_index} of {accelerator.num_processes}, sum {total.item():g}")
