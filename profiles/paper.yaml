# The recipe of arXiv 2605.01208, with LoRA for one 80 GB card. The paper's hyperparameters are unknown to us, so the
# numbers here are ours, and untried on the real model. For full tuning see docs/training.md.
model:
  name: Qwen/Qwen3-VL-8B-Instruct
  dialect: mobile_use
  precision: bf16
  max_pixels: 2621440
  max_answer_tokens: 256
ingest:
  sources:
    # The paper's 3,168 and 832 steps. Four fifths train, which is our split.
    - {path: "gs://gresearch/android_control", sample: {train: 2534, validation: 127, test: 507}}
    - {path: datasets/aitz, sample: {train: 666, validation: 0, test: 166}}
  max_bad_records: 500  # the public datasets hold a few, such as taps off the screen; they are set aside and counted
  recoveries: false
perturb:
  rates: {occlusion: 1, removal: 1, goal_shift: 0.3, absent: 0, dead_end: 0, relabel: 0.5, dialog: 0.3, loading: 0.3, moved: 1}
  held_out: [relabel, dialog, loading, moved]
  control_rate: 0.6
  max_traps: {android_control: 1207, aitz: 740}
  train_controls: false
  recoveries: false
sft:
  epochs: 1
  batch_size: 32
  learning_rate: 0.0001
  lora_rank: 32
  lora_alpha: 64
  tasks_per_screen: 6
  micro_batch_tokens: 8192
  gradient_checkpointing: true
  answer_batch_size: 16
  validations: 4
rft:
  fresh_traps: []
  min_gain: null
  steps: 200
  batch_size: 32
  rollouts: 16
  learning_rate: 0.00001
  micro_batch_tokens: 8192
  gradient_checkpointing: true
  answer_batch_size: 16
  validations: 4
predict:
  batch_size: 16
  blank_floor: true
evaluate:
  protocol: radius
register:
  gate:  # controls are reported, and not gated
    control_ratio: 0
    control_steps: 0
runtime:
  deepspeed:
    zero: 2
