from dataclasses import replace

import pytest

from faithful_agent.pipeline.flows.retraining import VerdictInputs, reason_not_to_train

LAST = VerdictInputs("recipe", "old", ["a", "b"], "verdict")


@pytest.mark.parametrize(
    ("changes", "minimum", "trains"),
    [
        ({"steps": ["a", "b", "c"]}, 1, True),
        ({"steps": ["a", "b", "c"]}, 2, False),
        ({"steps": ["a", "b", "c"], "recipe": "other"}, 2, True),
        ({"steps": ["b", "a"]}, 0, False),
        ({"steps": ["a"]}, 0, True),  # an erased episode
    ],
)
def test_training_waits_for_enough_new_steps_unless_the_recipe_changed(changes, minimum, trains):
    assert (reason_not_to_train(replace(LAST, dataset="new", **changes), LAST, minimum) is None) == trains


def test_the_first_run_always_trains():
    assert reason_not_to_train(LAST, None, 1000) is None
