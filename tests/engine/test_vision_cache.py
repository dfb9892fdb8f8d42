import pytest
import torch
from safetensors.torch import load, save

from faithful_agent.engine import screens
from faithful_agent.engine.forest import Screen


def half_zeroed(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


def without_checksum(content):
    return save({name: tensor for name, tensor in load(content).items() if name != "checksum"})


@pytest.mark.parametrize("damage", [half_zeroed, without_checksum, lambda content: content[:-1] + b"!"])
def test_a_damaged_entry_is_encoded_again_once(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(screens, "_DISK_BYTES_PER_SECOND", float("inf"))
    features, encoded = torch.ones(64, 64, dtype=torch.bfloat16), []

    def encode():
        encoded.append(1)
        return Screen(torch.arange(4), torch.arange(4)[None], {"image": features})

    cache = screens.VisionCache(tmp_path, 1e9)
    cache.get("key", encode)
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    for _ in range(2):
        found = cache.get("key", encode).features
        assert (list(found), torch.equal(found["image"], features), len(encoded)) == (["image"], True, 2)
