"""What the process that forks a study's jobs imports, once. It takes longer than a small job's training."""

from importlib import import_module

import torch

torch.set_num_threads(1)  # OpenMP's threads do not survive a fork, so none may start here
for name in ("cipherseq.launch.training", "cipherseq.models.transformer", "cipherseq.models.blt", "torch._dynamo"):
    import_module(name)
