"""Retrain: a task for each stage of dvc.yaml, then one of four endings.

The endings are the states Registered, Rejected, NothingNew and Failed. An automation can notify on each by its event,
such as `prefect.flow-run.Rejected`.
"""

from collections.abc import Iterable
from typing import Any, Literal

from prefect import State, flow, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed

from faithful_agent import Retraining


@flow
def retrain(
    runner: Literal["local", "docker", "slurm"] | None = None,
    min_new_steps: int | None = None,
    promote: bool | None = None,
) -> State[Any]:
    """Take the sources through every stage that is out of date, to the gate's verdict.

    Args:
        runner: Where stages run: on the worker itself, each in a container, or the GPU's as Slurm jobs.
        min_new_steps: Overrides retrain.min_new_steps of params.yaml.
        promote: Overrides promote.automatic of params.yaml.
    """
    with Retraining(get_run_logger().info, runner, min_new_steps, promote) as retraining:
        try:
            states: dict[str, State[Any]] = {}
            for job in retraining.jobs():
                states[job.name] = run_as_task(job, after=[states[name] for name in job.after if name in states])
        except Exception as error:
            if not Retraining.explains_itself(error):
                get_run_logger().exception("The run met a fault that it does not know.")
            return Failed(message=published(retraining.ending(error)).message, data=error)
        ending = published(retraining.ending())
    return Completed(name=ending.name, message=ending.message)


def run_as_task(job: Any, after: Iterable[State[Any]]) -> State[Any]:
    @task(
        name=job.name,
        task_run_name=job.name,
        cache_policy=NO_CACHE,  # DVC knows what is out of date; Prefect would skip on the name alone
        timeout_seconds=job.timeout_seconds,
        retries=len(job.retry_delays),
        retry_delay_seconds=list(job.retry_delays),
        retry_condition_fn=lambda task, task_run, state: Retraining.may_pass(state.data),
    )
    def work() -> State[Any]:
        return Completed() if job.run(get_run_logger().info) else Completed(name="Cached")

    state = work(wait_for=list(after), return_state=True)
    state.result()  # raises what the job raised
    return state


def published(ending: Any) -> Any:
    create_markdown_artifact(ending.markdown, key="retrain", description=ending.name)
    return ending
