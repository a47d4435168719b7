_target_: cipherseq.models.lstm.LSTMSeq2Seq
width: 32             # of the embeddings
cells: 128
layers: 1
reverse_source: true
dropout: 0.0
init_range: 0.08      # every weight starts uniform within plus or minus this
tie_embeddings: none  # none, output or all
fused: true           # false runs the written-out cell
