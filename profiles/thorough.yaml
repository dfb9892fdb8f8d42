# The laptop profile with every measure: held-out traps, the blank-screenshot floor and whole tasks. It trains the same
# model, so a switch from `laptop` only predicts again.
perturb:
  rates: {relabel: 0.2, dialog: 0.2, moved: 0.25, error_page: 0.2}  # for 20 to 30 test traps of each, roughly
predict:
  blank_floor: true
  whole_tasks: 24
  live_traps: [occlusion, removal, relabel, dialog, loading]
