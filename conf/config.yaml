# Later entries win, and the command line wins over all of them.
defaults:
  - _self_
  - tokenizer: auto
  - model: transformer
  - data: auto
  - trainer: cpu
  - logger: csv
  - callbacks: default
  - recipe: auto
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

size: 1          # 0 to 3 scales width, depth, steps and rate together. A setting that you give wins over it
seed: 1          # weights, batches and dropout; data.seed decides the split
resume: null     # a run folder to go on with
init_from: null  # a run, checkpoint or export whose weights and tokenizers a new run starts from
dry_run: false   # build everything, record the parameter count, and stop
score_test: all  # all decodes and scores the test split, loss only measures its loss, and none leaves it unseen
keep_model: true # false keeps only the scores, and validates only at the end, unless it may overfit
check_components: true  # test a model that uses your own code before it trains
threads: null    # CPU threads; null takes the cores that other programs leave free

data:
  keep_repeats: false  # true splits line by line, so copies fall on both sides, which flatters the scores

hydra:
  output_subdir: null
  run:
    dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: runs/sweep
    subdir: ${job_name:${hydra.overrides.task}}
  callbacks:
    sweep:
      _target_: cipherseq.jobs.sweep.HandOver
  help:
    app_name: cipherseq.train
    header: |
      Train a model, decode the test split and print its scores.

        python -m cipherseq.train model=blt
        python -m cipherseq.train data=files data.source=cipher.txt data.target=plain.txt
        python -m cipherseq.train -m experiment=c1,c2,c3,c4,c5 seed=1,2,3
        python -m cipherseq.train resume=RUN
