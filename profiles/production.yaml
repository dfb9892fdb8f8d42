# Your own logs, with controls and the whole gate. LoRA on Qwen3-VL-8B, for one or more 80 GB cards.
model:
  name: Qwen/Qwen3-VL-8B-Instruct
  dialect: mobile_use
  precision: bf16
  max_pixels: 1310720
  max_answer_tokens: 256
ingest:
  sources:
    - {path: "s3://episodes/logs"}
perturb:
  rates: {goal_shift: 0.55, dead_end: 0, popup: 0.15, below: 1, relabel: 0.25, dialog: 0.1, moved: 0.25, error_page: 0.1}
  control_rate: 0.6
sft:
  epochs: 1
  batch_size: 32
  learning_rate: 0.0001
  lora_rank: 32
  lora_alpha: 64
  tasks_per_screen: 6
  micro_batch_tokens: 8192
  gradient_checkpointing: true
  answer_batch_size: 32
  validations: 4
rft:
  uniform_share: 0.25
  steps: 200
  batch_size: 32
  rollouts: 8
  learning_rate: 0.00001
  micro_batch_tokens: 8192
  gradient_checkpointing: true
  answer_batch_size: 32
  validations: 4
predict:
  batch_size: 16
  blank_floor: true
retrain:
  min_new_steps: 200
runtime:
  deepspeed:
    zero: 2
