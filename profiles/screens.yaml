# Real apps on a CPU, from logs, screens or both: SmolVLM-500M reads each screen's elements and learns their traps.
model:
  name: HuggingFaceTB/SmolVLM-500M-Instruct
  elements: true
  max_answer_tokens: 64
ingest:
  sources:
    - {path: screens}
  split_by: app
perturb:
  # Each edit costs a vision pass and an OCR pass, and `absent` costs neither. The last two need a history.
  rates: {occlusion: 0.1, removal: 0.25, popup: 0.2, absent: 0.5, goal_shift: 0, dead_end: 0}
sft:
  epochs: 1.5
  batch_size: 12
  tasks_per_screen: 12
  learning_rate: 0.0004
  lora_rank: 32
  lora_alpha: 64
  micro_batch_tokens: 2048  # a screen whose text is longer is computed again for each of its tasks
  validation_steps: 320
rft:
  preset: continued_sft  # in the minutes that a CPU has, it gains more than reinforcement; see docs/results.md
  steps: 100
  batch_size: 12
  tasks_per_screen: 12
  learning_rate: 0.0001
  micro_batch_tokens: 2048
  validation_steps: 320
