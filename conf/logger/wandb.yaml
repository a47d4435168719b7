_target_: cipherseq.training.loggers.weights_and_biases
project: cipherseq
entity: null
mode: auto  # follows `wandb offline` and WANDB_MODE, and is otherwise online only if you have logged in
samples: null  # true sends a few decoded lines; null does so only for a public corpus
