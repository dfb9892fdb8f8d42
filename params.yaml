# A stage and its section have one name, and a change re-runs just the stages that it affects.
# `faithful-agent profile NAME` switches profile and keeps your edits.
profile: laptop             # the one that `faithful-agent profile` last switched to
plugins: []                 # Python files in this folder that add a trap, reward, estimator, reader, dialect or environment
environment: null           # for whole tasks and RFT: a name, or {type: NAME, ...}; null is the first source that is one

model:
  name: HuggingFaceTB/SmolVLM-256M-Instruct  # a hub id, a folder, or tiny-random
  revision: null            # a hub commit, tag or branch; null is the one already downloaded, else the newest
  dialect: compact          # how prompts and answers are written: compact, Qwen's mobile_use, or a plug-in
  precision: auto           # fp32, bf16, or auto: bf16 where the GPU or CPU is faster with it
  max_pixels: 262144        # SmolVLM sees one tile of up to 512 pixels, and from 1048576 on close-ups too; Qwen3-VL, a token per 1024
  max_history: 8            # earlier actions in the prompt
  max_answer_tokens: 160    # a longer answer is cut off and counts as wrong
  show_instruction: false   # give the model each step's own instruction
  screen_text: false        # put the text that OCR reads on the screenshot, with its places, into the prompt
  elements: false           # list the elements that the picture bears out, with their states; with no tree, OCR's text

ingest:
  sources:                  # an environment, a path, an s3:// or gs:// address, or {path: ..., ...}; the format is detected
    - type: demo
      seed: 0
      train_phones: 21
      validation_phones: 4
      test_phones: 15
      setbacks: true        # tasks also meet a page that loads, another app, and a second visit
  seed: 0                   # of the sources' `sample`
  split_by: episode         # or app, so that test apps are unseen
  validation_share: 0.1     # of the episodes whose source names no split
  test_share: 0.1           # likewise
  drop_near_duplicates: true  # leave out validation and test steps whose goal and screen are nearly a training step's
  max_bad_records: 0        # up to this many are set aside with their episodes; more fail the stage
  ocr: without_elements     # which recorded steps OCR reads: never, without_elements, or always, which drops unseen labels too
  recoveries: true          # Back is also right for a tap on a back arrow, and a tap on an app's icon for `open`
  teacher_model: null       # a vision model at runtime.teacher, which adds instructions to the tasks of screens
  limits:                   # input past one of these is refused
    image_megapixels: 64
    line_mib: 16
    record_mib: 1024
    hierarchy_nodes: 50000
    hierarchy_depth: 500
    history_actions: 100    # the most earlier actions that a stored step keeps; raise it with model.max_history
  plugins: {}               # the settings of reader plug-ins, by name

perturb:
  seed: 0                   # of which steps get traps, and of their looks
  rates:                    # the share of suitable steps that get each trap; 0 turns a family off
    occlusion: 0.2
    removal: 0.25
    goal_shift: 0.25
    absent: 0.5
    dead_end: 0.45
    relabel: 0
    dialog: 0
    loading: 0
    moved: 0
    error_page: 0
    popup: 0
    below: 0
  held_out: [relabel, dialog, moved, error_page]  # made for the test split alone; any family can be listed
  max_traps: {}             # by source, the most traps of the trained families
  control_rate: 0.5         # the share of tasks that get a control where their screen has an edit; 0 makes no controls
  train_controls: true      # false keeps them to the test split
  recoveries: true          # a trap accepts other right actions too; false keeps one answer, and skips lists that scroll
  plugins: {}               # the settings of trap plug-ins, by name

annotate:
  annotator: template       # or teacher, or source: the dataset's own thought, on steps that have no trap
  max_labels: 8             # labels that a template thought reads out
  teacher:                  # its server is runtime.teacher
    model: null             # its name on the server
    temperature: 0.7
    max_tokens: 300         # of a reply, with any reasoning
    max_pixels: 1048576     # of each screenshot that is sent
    max_words: 60           # asked of a thought; it must fit model.max_answer_tokens with its action
    attempts: 3             # then the template takes over
    max_fallback_share: 0.2  # past this share of the steps the stage fails

sft:
  seed: 0                   # of the adapter and the order of the data
  epochs: 1.25              # passes over the training steps
  batch_size: 4             # steps in an update
  learning_rate: 0.0008     # at the end of the warm-up; it then falls linearly
  warmup_share: 0.05        # of the updates
  max_grad_norm: 1.0        # gradients are clipped to it
  tuning: lora              # or full: all weights but the vision tower's; RFT goes on the same way
  lora_rank: 16
  lora_alpha: 32
  tasks_per_screen: 4       # tasks on one screen that stay together and share its computation
  micro_batch_tokens: 1024  # lower it to save memory; the gradient stays the same
  gradient_checkpointing: false  # saves memory, and costs a second forward pass
  answer_batch_size: 96     # prompts that are answered at once
  validations: 1            # checkpoints to choose from, evenly spaced
  validation_steps: 256     # the most validation steps to score each time

rft:                        # a key that sft has too means the same
  seed: 0                   # of the rollouts and the order of the data
  preset: guae              # or grpo, dr_grpo, ngrpo, sign, dapo, gspo, reinforce_pp, a plug-in, or continued_sft
  guae:
    anchors: true           # 0 and 1 join each group's statistics
    tempering: true         # the deviation is raised to a power that falls as it grows
  resamples: 3              # how often in a step dapo draws new prompts for its flat groups
  uniform_share: 1.0        # of the prompts; the rest are drawn by pass rate, most often near one half
  fresh_traps: [absent, goal_shift]  # families whose traps are made anew when drawn; one that edits the screen costs a vision pass
  recovery_share: 0.0       # of the prompts: states that the policy's own actions lead to, in an environment with a solver
  learn_from: steps         # or outcomes: a prompt is then a whole task, and a rollout an attempt at it
  validation_tasks: 100     # whole tasks that score each checkpoint, with outcomes
  steps: 4                  # rounds of sampling and updating; 0 keeps the SFT model
  batch_size: 24            # prompts in a step
  rollouts: 4               # answers sampled for each
  temperature: 1.0          # of the rollouts
  updates_per_rollout: 1    # above 1, rollouts are reused and clipping starts to act
  learning_rate: 0.00006
  warmup_share: 0.05
  max_grad_norm: 1.0
  kl_weight: 0.01           # toward the SFT policy; 0 skips the reference pass, as presets without KL always do
  match_weight: 0.85        # the rest of the reward is thought-action consistency
  rewards: {}               # reward plug-ins and their weights, which those two give up in proportion
  plugins: {}               # the settings of estimator and reward plug-ins, by name
  tasks_per_screen: 6
  micro_batch_tokens: 1024
  gradient_checkpointing: false
  answer_batch_size: 96
  validations: 1
  validation_steps: 256
  min_gain: 0.02            # in validation score, with no loss of trap SR, or the SFT model is kept; null takes any that is no worse
  fall_back: true           # false never keeps the SFT model, as in `ablate`

predict:
  batch_size: 256           # the most prompts that are answered at once; fewer where memory is short
  blank_floor: false        # also answer every test step with a blank screenshot
  whole_tasks: 0            # tasks to drive in the environment, or else on the demo phone, without and with a trap
  live_traps: [occlusion, removal]  # the families that they meet

evaluate:
  protocol: strict          # or radius, aitw, infigui
  ocr_floor: false          # the word-match floor reads each screen by OCR, as it always does with model.elements

register:
  name: faithful-agent      # of the model in MLflow's registry
  allow_small_test_set: false  # train even when the test split is too small ever to pass
  gate:
    trap_sr: 0.8               # the least, over the trained families
    family_sr: 0.6             # in each trained family, and not clearly less on any kind of action
    trap_drop_from_sft: 0.02   # the most that trap SR may trail the SFT model's
    general_sr: 0.6            # the least
    general_drop_from_base: 0.02  # the most that general SR may trail the base model's, or clearly trail a floor
    general_drop_from_sft: 0.05  # and the SFT model's
    control_ratio: 0.8         # of the SR on the same steps unedited; with 0, controls count in no check
    over_abstention: 0.1       # the most
    held_out_sr: null          # a threshold on the held-out families together
    use_intervals: false       # hold fixed thresholds against the worse end of each 95% interval
    trap_steps: 100            # the least size of the test split, in distinct questions
    family_steps: 20
    general_steps: 100
    control_steps: 30

# The sections below are not tracked: a change re-runs nothing.
retrain:                    # the flow behind `faithful-agent run` and the schedule
  min_new_steps: 0          # with fewer since the last verdict, and the same recipe, nothing is trained
  retries: 3                # after a passing fault; bad input is never tried again
  retry_seconds: 30         # before the first retry; it doubles
  timeout_hours: 12         # for one try of a stage
  gpu_timeout_hours: 144    # the same for the stages that dvc.yaml marks `gpu`

promote:
  automatic: false          # let the flow promote what it registers
  margin: 0.02              # how much worse than the champion a version may score, on each rate
  after: null               # a shell command to run after a promotion or rollback, to redeploy

runtime:
  cache_dir: .cache         # encoded screens and copies of buckets; it may be deleted
  vision_cache_gb: 4        # the most that encoded screens may take
  threads: null             # null lets torch choose
  workers: null             # processes of a data stage; null is one for each core
  tracking_uri: null        # MLFLOW_TRACKING_URI wins; with neither, mlflow.db in this folder
  experiment: faithful-agent  # in MLflow
  s3_endpoint: null         # for sources; null takes AWS_ENDPOINT_URL or your AWS profile's
  gcs_endpoint: https://storage.googleapis.com  # for gs:// sources
  outage_seconds: 120       # how long a stage waits for MLflow or a bucket
  checkpoint_minutes: 10    # between saves of a training's state; 0 saves after every step
  teacher:
    url: null               # of an OpenAI-compatible server, such as http://localhost:8000/v1
    key_variable: OPENAI_API_KEY  # the environment variable that holds its key, if it wants one
    concurrency: 8          # requests at once
    timeout_seconds: 120    # then a request is repeated
    retries: 5              # of a request that meets a 429, a 5xx, a timeout or a broken reply
    max_requests: null      # in one run of the stage
  slurm: []                 # sbatch's options for the slurm runner, such as [--partition=gpu, --time=4:00:00]
  deepspeed:
    zero: null              # 2 or 3 runs training and prediction in a process for each GPU
    config: null            # or a DeepSpeed JSON file of your own
    processes: null         # on each node; null is one for each visible GPU. Under Slurm, its tasks decide
    hostfile: null          # for several nodes
    launcher_options: []    # further arguments of the `deepspeed` command
  docker:
    image: faithful-agent   # that stages run in
    base_image: null        # for building it; null is the Dockerfile's CUDA image
    network: host           # of the build, and of stages that the stack does not start
    gpus: auto              # all, none, ids such as [0, 1], or auto: with an NVIDIA driver, CUDA_VISIBLE_DEVICES or else all
    shm_gb: 16              # this, the GPUs and host IPC go only to the stages that dvc.yaml marks `gpu`
    host_ipc: true          # the host's shared memory, which shm_gb does not limit
    environment: []         # names of further variables to pass on
    mounts: []              # further host folders to show, read-only, at the same path
