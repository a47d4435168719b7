# One SLURM job for each run. Add your cluster's own hydra.launcher.partition and hydra.launcher.account.
defaults:
  - submitit_slurm

timeout_min: 240
cpus_per_task: 4
mem_gb: 16
gpus_per_node: 1       # with trainer=gpu; null for CPU jobs
array_parallelism: 16
max_num_timeout: 3     # a requeued job goes on from its last checkpoint
