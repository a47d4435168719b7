# @package _global_
# Natural parallel text, at a size for a CPU. From size=2 on it trains for far longer, and is regularised for that.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - _self_
  - override objective@recipe.objective: by_size

recipe:
  name: translation
  tokenizer: bpe
  batch_tokens: 2048
  label_smoothing: 0.1
  averaging: ${sized:{1:0.0,2:0.998,3:0.998}}
  monitor: val/bleu
  patience: ${sized:{1:6,2:null,3:null}}
  optimizer:
    lr: ${sized:${by_family:{1:1.0e-2,2:7.0e-3},{lstm:1.6e-2}}}
    weight_decay: 0.1
  schedule:
    warmup_steps: 100

tokenizer:
  shared: ${sized:{1:false,2:true,3:true}}  # then target_size counts for both sides
  source_size: 4000
  target_size: ${sized:{1:4000,2:5000,3:5000}}

# An epoch of a small corpus is only a few steps, so there it counts steps, unless you give the epochs.
trainer:
  max_epochs: ${sized:${by_corpus:{0:null,1000000:${by_family:{1:10,2:20,3:30},{lstm:8}}}}}
  max_steps: ${sized:${if:${trainer.max_epochs},null,{1:1000,2:2500,3:4000}}}
  val_check_interval: ${if:${trainer.max_epochs},null,100}

callbacks:
  decode:
    validation_lines: null
    validation_beam: false
    beam: 5

shapes:
  transformer:
    width: {1: 128, 2: 160}
    heads: {1: 4, 2: 5}
    feedforward: {1: 512, 2: 512}
    encoder_layers: {1: 3, 2: 4}
    decoder_layers: 2
    convolution: {1: null, 2: 4, 3: 4}
    dropout: {1: 0.1, 2: 0.15, 3: 0.25}
    position_unit: token
    tie_embeddings: ${if:${tokenizer.shared},all,output}
  blt: {feedforward: 512, encoder_layers: 3, decoder_layers: 3, dropout: 0.1}
  lstm: {width: 256, cells: 256, dropout: 0.1, init_range: 0.2, tie_embeddings: output}
