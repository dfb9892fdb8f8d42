"""Ablate: variants of RFT by seeds, each a DVC experiment on one SFT checkpoint, into the paper's table and plots."""

from typing import Any

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from pydantic import PositiveInt

from faithful_agent import Ablation, Retraining


@flow
def ablate(
    variants: list[str] | None = None, seeds: PositiveInt = 3, runner: str | None = None, jobs: PositiveInt = 1
) -> str:
    """Compare ways to go on from SFT. Nothing is registered.

    Args:
        variants: Those to run, such as guae, kl_weight=0 or continued_sft,steps=60; all names unless given.
        seeds: How many runs of each.
        runner: Where stages run, as for `faithful-agent run`.
        jobs: How many runs go side by side.
    """
    with Ablation(get_run_logger().info, variants, seeds, runner, jobs) as ablation:
        for job in ablation.jobs():
            run_as_task(job)
        table = ablation.report()
    create_markdown_artifact(table, key="ablate")
    return table


def run_as_task(job: Any) -> None:
    @task(
        name=job.name,
        task_run_name=job.name,
        cache_policy=NO_CACHE,
        timeout_seconds=job.timeout_seconds,
        retries=len(job.retry_delays),
        retry_delay_seconds=list(job.retry_delays),
        retry_condition_fn=lambda task, task_run, state: Retraining.may_pass(state.data),
    )
    def work() -> None:
        job.run(get_run_logger().info)

    work()
