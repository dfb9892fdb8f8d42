# MiniWoB++ in a headless Chromium, on a CPU: SmolVLM-256M learns from scripted demonstrations, and drives whole tasks.
model:
  elements: true
  max_pixels: 65536  # a page has few pixels, and the vision tower needs a fifth of the time
  max_answer_tokens: 64
ingest:
  sources:
    - {type: miniwob, train_episodes: 30, validation_episodes: 2, test_episodes: 9, setback_share: 0.35}
perturb:
  # `absent` would teach Back for a link that may lie behind another tab. The last two need apps and a system Back.
  rates: {occlusion: 0.55, removal: 0.55, absent: 0, goal_shift: 0, dead_end: 0}
sft:
  epochs: 1.5
  batch_size: 6
  lora_rank: 32
  lora_alpha: 64
  micro_batch_tokens: 2048
  validation_steps: 64  # there is one checkpoint, so it chooses nothing
rft:
  steps: 0  # a second model would have to drive all the tasks again
predict:
  whole_tasks: 270  # about four in five have a tap that makes a fair trap
