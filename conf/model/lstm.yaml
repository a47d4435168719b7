_target_: cipherseq.models.lstm.LSTMSeq2Seq
cell: lstm            # lstm, gru or rnn
attends: false        # true lets the decoder attend to all the encoder's states
bidirectional: false  # true adds an encoder that reads the other way
width: 32             # of the embeddings
cells: 128
layers: 1
reverse_source: true
dropout: 0.0
init_range: 0.08      # every weight starts uniform within plus or minus this
tie_embeddings: none  # none, output or all
fused: true           # false runs the written-out cell
