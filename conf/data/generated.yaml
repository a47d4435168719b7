# What all generated tasks share. It is no corpus by itself: see copy.yaml.
_target_: cipherseq.data.generated.generated
task:
  _target_: ???        # a function (rng, length) -> (source, target)
  _partial_: true
name: null             # in reports; null is the name of the function
floor: null            # a function from a source to an answer that takes no skill
scored: null           # the ASCII symbols of a target that count; null is all of them
shortest: 8            # the lengths that the task is asked for
longest: 16
longer: [2, 4]         # further test sets, with lines this many times as long
lines: 20000           # for training
seed: 0                # draws the lines, apart from the training seed
validation_size: 200
test_size: 300
