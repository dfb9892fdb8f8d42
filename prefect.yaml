# `faithful-agent stack up` registers this deployment. With a Prefect server of your own, run `prefect deploy --all` here.
name: faithful-agent

pull: null  # nothing is fetched: the worker runs the flow in this very folder

deployments:
  - name: weekly
    entrypoint: flows/retrain.py:retrain
    description: New episodes in; a registered version out, or the reason why not.
    schedules:
      - slug: weekly
        cron: 0 2 * * 1  # Mondays at 02:00
        timezone: UTC
    parameters:
      runner: docker
      min_new_steps: null  # null takes retrain.min_new_steps from params.yaml
      promote: null        # null takes promote.automatic
    concurrency_limit:
      limit: 1
      collision_strategy: ENQUEUE
    work_pool:
      name: faithful-agent
