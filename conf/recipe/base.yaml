# @package _global_
# Every setting that a recipe has. It is no recipe by itself.
defaults:
  - objective@recipe.objective: cross_entropy
  - _self_

recipe:
  name: base
  tokenizer: bytes     # what tokenizer=auto stands for
  rope_base: 10000
  kv_heads: 2          # of model/attention=gqa
  task: null           # {_target_: a subclass of Task}; null goes by `keys`, `running_text` and the corpus
  crops: null          # train on random crops of aligned pairs
  keys: null           # encipher the targets under fresh random keys, in place of the corpus's sources
  running_text: false  # or model the targets as running text, with no source
  windows: false       # and train on pieces of it that begin anywhere, and run on from one passage into the next
  piece_length: null   # or cut every line into pieces of this many bytes, also to decode it
  cut_at: null         # keep only this many bytes of each line, also to score it
  batch_size: null     # lines or pieces in a batch
  batch_tokens: null   # or padded tokens in a batch
  bucketed: false      # batch lines of similar length; always so under batch_tokens
  loss_per: token      # token or sentence
  label_smoothing: 0.0
  input_noise: 0.0     # the share of the decoder's input tokens that training replaces with random ones
  averaging: 0.0       # validate, test and store a moving average of the weights, which keeps this share at each step
  paired_init: false   # draw each parameter from the seed and its name, so that configs share their initial weights
  validation_lines: null  # validate on only the first of the validation lines; null is all of them
  test_bytes: null     # thin a longer test split evenly to about this, and validation to a third of it
  bleu_tokenizer: auto # 13a, intl, zh, char or none; auto goes by the script of the references
  monitor: val/loss    # chooses best.ckpt; the validation loss breaks a tie
  patience: null       # stop after this many validations without improvement

# For a family of models, the values that its file leaves to the recipe, by writing them as ${shape:...}.
shapes:
  one_size: false  # true refuses any other `size`
  characters: null  # of the training pairs' longer sides, for ${by_corpus:...}; null counts them
