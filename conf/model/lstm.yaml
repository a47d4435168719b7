_target_: cipherseq.models.lstm.LSTMSeq2Seq
family: lstm
cell: lstm                     # lstm, gru or rnn
attends: false                 # true lets the decoder attend to all the encoder's states
bidirectional: false           # true adds an encoder that reads the other way
width: ${shape:32}             # of the embeddings
cells: ${shape:128}
layers: ${shape:1}
reverse_source: true
dropout: ${shape:0.0}
init_range: ${shape:0.08}      # every weight starts uniform within plus or minus this
tie_embeddings: ${shape:none}  # none, output or all
fused: true                    # false runs the written-out cell
