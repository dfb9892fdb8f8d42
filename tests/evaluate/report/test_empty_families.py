from faithful_agent.core.store.dataset import DATASET
from faithful_agent.evaluate.report.data_card import empty_families


def test_a_family_that_yields_to_dead_ends_says_so_in_words(tmp_path):
    DATASET.write(tmp_path, families=["removal"], held_out=[], counts={}, skipped={"removal/back_did_not_help": 2})
    assert "2 because the step returns after Back" in empty_families([tmp_path], [])["removal"]
