_target_: cipherseq.training.loggers.weights_and_biases
project: cipherseq
entity: null
mode: auto  # online if you have logged in, else offline
