import pytest
import torch

from faithful_agent.pipeline.preflight import devices


@pytest.mark.parametrize(("driver", "is_told"), [("550.54.15", True), ("580.65.06", False)])
def test_a_driver_that_is_too_old_for_torch_is_named(monkeypatch, tmp_path, driver, is_told):
    monkeypatch.setattr(devices, "_DRIVER", tmp_path / "version")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    devices._DRIVER.write_text(f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {driver}  Tue Mar  5 2024")
    assert ("needs NVIDIA driver 580 or later, and this host has 550" in str(devices.Devices.here())) == is_told
