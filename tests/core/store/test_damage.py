import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.screenshots import Screenshots
from tests.builders import ingest, log_line, write_log

LOCK = """schema: '2.0'
stages:
  ingest:
    cmd: faithful-agent stage ingest
    deps:
    - path: checked
      hash: md5
    outs:
    - path: reports/a.md
      size: 1
    - path: data/recorded
      hash: md5
  perturb:
    deps:
    - path: checked
"""


@pytest.mark.parametrize("damaged", ["dataset.json", "steps.parquet", "left_out.jsonl", "screenshots/*"])
@pytest.mark.parametrize(
    ("folder", "advice"),
    [("data/recorded", "`dvc checkout --force data/recorded`"), ("checked", "run the command that made it again")],
)
def test_dvc_is_advised_only_for_what_it_holds(tmp_path, damaged, folder, advice):
    (tmp_path / "dvc.lock").write_text(LOCK)
    dataset = tmp_path / folder
    ingest(dataset, write_log(tmp_path / "log", log_line(), log_line(episode="copy", split="test")))
    (file,) = dataset.glob(damaged)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match=f"damaged; .*{advice}$"):
        [Screenshots((dataset,)).image(step.screenshot) for step in read_steps(dataset)]
