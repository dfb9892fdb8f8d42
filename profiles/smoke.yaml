# A rehearsal, offline: a tiny random model on a few demo steps. It learns little, and the gate refuses it.
model:
  name: tiny-random
  precision: fp32
  max_answer_tokens: 256
ingest:
  sources:
    - {type: demo, train_phones: 3, validation_phones: 1, test_phones: 2}
perturb:
  rates: {dead_end: 0}  # two test phones may have none
sft:
  epochs: 1
  batch_size: 6
  tasks_per_screen: 6
  validations: 2
  learning_rate: 0.01
  validation_steps: 8
rft:
  uniform_share: 0.25
  recovery_share: 0.2
  steps: 2
  batch_size: 4
  min_gain: null
  validation_steps: 8
register:
  name: rehearsal  # under this name alone, a refused model is registered and promoted anyway
  allow_small_test_set: true
