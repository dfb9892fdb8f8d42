"""The real samples give the actions and targets that a person reads off their screenshots."""

import pytest

from faithful_agent.core.elements import in_plain_view, labels_in
from tests.builders import ingest, perturb

EXPECTED = {
    "android_control/0/0": ("open", "Zoho Meeting", None),
    "android_control/0/1": ("wait", None, None),
    "android_control/0/2": ("click", (540, 390), (360, 317, 720, 464)),
    "android_control/20/0": ("system_button", "Back", None),
    "android_control/20/1": ("click", (110, 506), (10, 438, 210, 630)),
    "android_control/20/2": ("click", (978, 411), (913, 351, 1044, 472)),
    "android_control/20/3": ("swipe", "up", None),
    "android_control/40/0": ("swipe", "up", None),
    "aitz/523638528775825151/0": ("system_button", "Home", None),
    "aitz/523638528775825151/1": ("swipe", "up", None),
    "aitz/523638528775825151/2": ("click", (164, 299), "guessed"),
    "aitz/523638528775825151/3": ("terminate", "success", None),
    "log/narratives-settings/0": ("click", (812, 261), (597, 233, 1028, 290)),
    "log/reader-edit/0": ("click", (711, 126), (638, 63, 785, 189)),
    "log/hangar-next/0": ("swipe", "left", None),
    "log/library-path/0": ("type", "/mnt/sdcard/thèse.bib", None),
    "log/library-path/1": ("click", (894, 1172), (810, 1109, 978, 1235)),
    "log/cameras-recordings/0": ("click", (540, 1720), (360, 1647, 720, 1794)),
}


@pytest.fixture(scope="module")
def recorded(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples") / "recorded"
    sources = [shared / "samples" / name for name in ("android_control", "aitz", "own_log")]
    return folder, {step.id: step for step in ingest(folder, *sources)}


def test_actions_and_targets(recorded):
    def summary(step):
        action = step.action
        argument = action.tap or action.direction or action.text or action.button or action.status
        return action.kind, argument, "guessed" if step.target_guessed else step.target

    assert {name: summary(step) for name, step in recorded[1].items()} == EXPECTED


def test_a_guessed_target_takes_in_its_caption(recorded):
    step = recorded[1]["aitz/523638528775825151/2"]
    (caption,) = (element for element in step.elements if element.text == "Cleck")
    assert step.target.contains(caption.box)


def test_elements_under_a_pop_up_are_not_in_plain_view(recorded):
    step = recorded[1]["android_control/20/2"]
    seen = labels_in(step.size.box, in_plain_view(step.elements, step.size))
    assert "Search" in seen
    assert not {"Smartphones", "Accessories", "Electronics"} & set(seen)


def test_traps_are_made_only_where_they_are_fair(recorded):
    folder, _ = recorded
    made, counts = perturb(
        folder, folder.with_name("traps"), rates={"occlusion": 1, "removal": 1, "goal_shift": 1}, recoveries=False
    )
    names = {step.id for step in made}
    assert "android_control/0/2/removal-trap" in names
    assert "android_control/20/2/occlusion-trap" not in names  # Back closes the advert too
    assert "android_control/20/1/removal-trap" not in names  # in a strip that scrolls sideways
    assert "aitz/523638528775825151/2/removal-trap" not in names  # in the app drawer, just after a swipe
    assert counts["skipped/goal_shift/unknown_app"] == 3  # AITZ does not say which app is on the screen
