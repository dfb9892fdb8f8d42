# Screenshots of real apps in the folder `screens`, on a CPU: SmolVLM-256M learns one-step tasks and their traps.
model:
  screen_text: true
  max_answer_tokens: 96
ingest:
  sources:
    - {path: screens}
  split_by: app
perturb:
  # Each edit costs a vision pass and an OCR pass, and `absent` costs neither. The last two need a history.
  rates: {occlusion: 0.1, removal: 0.12, absent: 0.5, goal_shift: 0, dead_end: 0}
  control_rate: 0.3
annotate:
  max_labels: 1  # the prompt lists them already
sft:
  epochs: 1
  batch_size: 12
  tasks_per_screen: 12
  learning_rate: 0.0006
  lora_rank: 32
  lora_alpha: 64
  micro_batch_tokens: 2048  # a screen whose text is longer is computed again for each of its tasks
  validations: 2
  validation_steps: 128
rft:
  uniform_share: 0.25
  steps: 6
  batch_size: 16
  rollouts: 8
  learning_rate: 0.00004
  micro_batch_tokens: 2048
  validation_steps: 128
evaluate:
  ocr_floor: true
