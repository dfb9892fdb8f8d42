import pytest

from faithful_agent.core.workspace.exclusions import read_exclusions, without_comments
from tests.builders import make_step

STEPS = [make_step(episode=name) for name in ("e1", "Order", "Order #12", "Order # 7")]


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("log/Order #12", "log/Order #12"),
        ("log/Order #12/0/occlusion-trap  # blurred", "log/Order #12/0/occlusion-trap"),
        ("log/Order #12 #blurred", "log/Order #12"),
        ('"log/Order # 7"  # in quotes', "log/Order # 7"),
        ("log/e1 #12", "log/e1"),
        ("log/e1/0 #see a/b", "log/e1/0"),
        ("log/Order # 12 is fine", "log/Order"),
    ],
)
def test_a_hash_is_a_comment_unless_it_is_part_of_an_episodes_name(tmp_path, line, meant):
    (tmp_path / "excluded.txt").write_text(f"#heading\n{line}\n")
    assert without_comments(read_exclusions(tmp_path / "excluded.txt"), STEPS) == {meant}
