"""Machines whose GPU torch cannot use, and jobs that share GPUs. The drivers are mocks."""

import logging
import os
from contextlib import ExitStack

import pytest
import torch

from actionmill.config.settings import Runtime
from actionmill.errors import InputError
from actionmill.runtime import nvidia
from actionmill.workflow.plan.placement import Placement
from actionmill.workflow.stages import gpu_locks

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def machine_with(tmp_path, monkeypatch):
    def set_up(name, driver, capability, cuda="13.0"):
        program = tmp_path / "bin/nvidia-smi"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\necho '{name}, {driver}.54.03, {capability}'\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cuda) and driver >= 580)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)
        major_and_minor = tuple(map(int, capability.split(".")))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: major_and_minor)

    nvidia.check_usable.cache_clear()
    yield set_up
    nvidia.check_usable.cache_clear()


@pytest.mark.parametrize(
    ("gpu", "said"),
    [
        (("Tesla V100", 580, "7.0"), "Tesla V100: .* no kernels for .* 7.0. Run `pip .*/cu126`"),
        (("A100", 535, "8.0"), "does not start with this driver. Run `pip .*/cu126`"),
        (("A100", 470, "8.0"), "driver from 470 to 525 or later, and run `pip .*/cu126`"),
        (
            ("RTX 5090", 570, "12.0"),
            "from 570 to 580 or later, and run `pip .* torchvision`",
        ),
        (("H100", 580, "9.0", None), "built without CUDA. Run `pip .* torch torchvision`"),
    ],
)
def test_an_unusable_gpu_stops_with_the_command_to_run(machine_with, monkeypatch, gpu, said):
    machine_with(*gpu)
    with pytest.raises(InputError, match=said):
        nvidia.check_usable("auto")
    nvidia.check_usable("cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    nvidia.check_usable("auto")


@pytest.mark.parametrize("capability", ["7.5", "8.9", "9.0", "10.3", "13.0"])
def test_a_usable_gpu_passes(machine_with, capability):
    machine_with("GPU", 580, capability)
    assert nvidia._why_unusable() is None


def test_the_run_stops_before_any_job(project, machine_with):
    machine_with("Tesla V100", 535, "7.0")
    project.set("frames.short_side", 20)
    shards = set(project.root.glob("data/frames/**/*.h5"))
    with pytest.raises(InputError, match="cannot use this machine's Tesla V100"):
        project.build("reports/my_set_own.json")
    assert set(project.root.glob("data/frames/**/*.h5")) == shards


def test_jobs_get_distinct_gpus_whatever_each_calls_them(monkeypatch, tmp_path, caplog):
    caplog.set_level(logging.INFO, "actionmill")
    monkeypatch.setattr(gpu_locks.tempfile, "tempdir", str(tmp_path))

    def take(count, jobs, names="2, 5,7", uuids="abc"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", names)
        monkeypatch.setattr(nvidia, "visible_uuids", lambda: list(uuids))
        jobs.enter_context(gpu_locks.own_gpus(Placement.of(Runtime(devices=count))))
        return os.environ["CUDA_VISIBLE_DEVICES"]

    with ExitStack() as first, ExitStack() as others:
        assert (take(1, first), take(2, others)) == ("2", "5,7")
        assert take(1, others, "GPU-a,2", "ad") == "2"  # another GPU, under the same number
        assert not caplog.messages
        monkeypatch.setattr(gpu_locks.time, "sleep", lambda _: first.close())  # it ends meanwhile
        assert take(1, others) == "2"
        assert caplog.messages == ["Waiting for a GPU: other actionmill jobs are using them."]
        with pytest.raises(InputError, match="asks for 4 GPUs, and 3 can be seen"):
            take(4, others)


def test_the_cores_are_shared_among_the_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5,7,8")
    runtimes = [Runtime(), Runtime(devices=2), Runtime(device="cpu")]
    assert [Placement.of(each).local_threads(32) for each in runtimes] == [8, 16, 32]
