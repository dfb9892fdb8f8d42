# Each stage depends on its file in .fingerprints/, which stands for its code and the libraries that it uses.
# `meta.gpu` marks the stages whose container gets GPUs, shared memory and host IPC.
stages:
  fingerprint:
    cmd: faithful-agent stage fingerprint
    always_changed: true
    outs:
      - .fingerprints:
          cache: false

  ingest:
    cmd: faithful-agent stage ingest
    deps: [.fingerprints/ingest.json]
    params: [ingest]
    outs: [data/recorded]

  perturb:
    cmd: faithful-agent stage perturb
    deps: [.fingerprints/perturb.json, data/recorded]
    params: [perturb]
    outs: [data/traps, data/held_out, reports/traps.png]

  annotate:
    cmd: faithful-agent stage annotate
    deps: [.fingerprints/annotate.json, data/recorded, data/traps]
    params: [annotate]
    outs: [data/thoughts.jsonl]

  review:
    cmd: faithful-agent stage review
    deps: [.fingerprints/review.json, data/recorded, data/traps, data/held_out, data/thoughts.jsonl]
    outs: [reports/review.html, reports/data_card.md]

  sft:
    cmd: faithful-agent stage sft
    meta: {gpu: true}
    deps: [.fingerprints/sft.json, .fingerprints/base-model.json, data/recorded, data/traps, data/thoughts.jsonl]
    params: [model, sft]
    outs: [models/sft, reports/plots/sft.csv, reports/plots/sft.json]

  rft:
    cmd: faithful-agent stage rft
    meta: {gpu: true}
    # The fingerprint also holds what fresh traps and the policy's own states take from `perturb`, `ingest` and
    # excluded.txt. Only `continued_sft` reads the thoughts.
    deps: [.fingerprints/rft.json, data/recorded, data/traps, data/thoughts.jsonl, models/sft]
    params: [rft]
    outs: [models/rft, reports/plots/rft.csv, reports/plots/rft.json, reports/plots/rollouts.jsonl]

  predict:
    foreach:
      base: {weights: .fingerprints/base-model.json}
      sft: {weights: models/sft}
      rft: {weights: models/rft}
    do:
      cmd: faithful-agent stage predict@${key}
      meta: {gpu: true}
      deps: [.fingerprints/predict.json, data/recorded, data/traps, data/held_out, "${item.weights}"]
      params: [model, predict]
      outs: ["predictions/${key}.jsonl", "predictions/${key}.tasks.json"]

  evaluate:
    cmd: faithful-agent stage evaluate
    deps:
      - .fingerprints/evaluate.json
      - data/recorded
      - data/traps
      - data/held_out
      - predictions/base.jsonl
      - predictions/sft.jsonl
      - predictions/rft.jsonl
      - predictions/base.tasks.json
      - predictions/sft.tasks.json
      - predictions/rft.tasks.json
    params: [evaluate]
    outs:
      - reports/breakdown.csv
      - reports/plots/evaluate.csv
      - reports/metrics.json:
          cache: false
    metrics:
      - reports/scores.json:
          cache: false

  register:
    cmd: faithful-agent stage register
    deps:
      - .fingerprints/register.json
      - data/recorded
      - data/traps
      - data/held_out
      - models/rft
      - predictions/base.jsonl
      - predictions/sft.jsonl
      - predictions/rft.jsonl
      - reports/plots/sft.csv
      - reports/plots/rft.csv
      - reports/plots/rollouts.jsonl
      - reports/metrics.json
      - reports/breakdown.csv
    params: [register]
    outs:
      # A plain output outside the cache keeps DVC's run cache from skipping this stage when a threshold returns to
      # an earlier value, which would leave the alias stale.
      - reports/gate.json:
          cache: false
      - reports/index.html:
          cache: false

plots:
  - Test split:
      template: bar_horizontal
      x: value
      y: {reports/plots/evaluate.csv: metric}
  - SFT loss:
      x: step
      y: {reports/plots/sft.csv: loss}
  - RFT reward:
      x: step
      y: {reports/plots/rft.csv: [reward, reward_match, reward_consistency]}
  - RFT advantage collapse:
      x: step
      y: {reports/plots/rft.csv: [near_zero_advantages, flat_groups, all_right_groups, all_wrong_groups]}
  - RFT KL toward SFT:
      x: step
      y: {reports/plots/rft.csv: kl}
