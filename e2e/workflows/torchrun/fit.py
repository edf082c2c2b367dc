"""Fits y = 3x + 2. Each rank has one point, which cannot fix a line, so the answer needs the others' gradients."""

import socket

import torch
from torch import distributed

distributed.init_process_group("gloo")
rank, size = distributed.get_rank(), distributed.get_world_size()
line = torch.nn.Linear(1, 1)
model = torch.nn.parallel.DistributedDataParallel(line)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
x = torch.tensor([[rank - 1.5]])
for _ in range(30):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), 3 * x + 2).backward()
    optimizer.step()

hosts = [""] * size
distributed.all_gather_object(hosts, socket.gethostname())
if rank == 0:
    print(f"{size} ranks on {len(set(hosts))} nodes: y = {line.weight.item():.3f}x + {line.bias.item():.3f}")
distributed.destroy_process_group()
