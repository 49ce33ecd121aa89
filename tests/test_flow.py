import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import actionmill
from actionmill.video.flow import tvl1_kernels as kernels
from actionmill.video.flow.methods import flow_fields, optical_flow
from benchmarks.tvl1 import mean_distance, middlebury_error, opencv, ours, ucf_pairs

each_method = pytest.mark.parametrize("method", ["tvl1", "farneback"])


def texture(height, width, seed=0):
    """Grey blobs of several sizes, so that every pyramid level has something to follow."""
    noise = np.random.default_rng(seed).normal(size=(3, height, width)).astype(np.float32)
    layers = (
        sigma * cv2.GaussianBlur(layer, (0, 0), sigma)
        for layer, sigma in zip(noise, (1.5, 4, 10), strict=True)
    )
    return np.clip(128 + 90 * sum(layers), 0, 255).astype(np.uint8)


def panning(height, width, dx, dy, length=2):
    """Views of one texture, in which it moves by (dx, dy) from each to the next."""
    border = length * max(abs(dx), abs(dy))
    scene = texture(height + 2 * border, width + 2 * border)
    return [scene[border - t * dy :, border - t * dx :][:height, :width] for t in range(length)]


def as_rgb(grey_frames):
    return np.stack([grey_frames] * 3, axis=-1)


@each_method
def test_a_shift_is_found_as_x_then_y(method):
    fields = optical_flow(as_rgb(panning(97, 131, 3, -1, length=4)), method)
    assert fields.shape == (3, 97, 131, 2)
    assert fields.dtype == np.float32
    assert np.abs(fields[:, 16:-16, 16:-16] - (3, -1)).mean() < 0.03


def test_tvl1_follows_large_motion():
    coarse = panning(30, 40, -2, 1)
    field = ours(*(cv2.resize(frame, None, fx=8, fy=8) for frame in coarse))
    assert np.abs(field[32:-32, 32:-32] - (-16, 8)).mean() < 0.05


def test_tvl1_at_1080p():
    field = ours(*panning(1080, 1920, 2, 3))
    assert np.abs(field[32:-32, 32:-32] - (2, 3)).mean() < 0.05


@each_method
def test_still_frames_give_exactly_zero(method):
    assert not optical_flow(as_rgb([texture(40, 50)] * 3), method).any()


@each_method
@given(height=st.integers(1, 50), width=st.integers(1, 50), seed=st.integers(0, 1000))
@example(height=1, width=1, seed=0)
@example(height=2, width=2, seed=0)
@example(height=1, width=700, seed=0)
@example(height=700, width=1, seed=0)
def test_a_scene_cut_of_any_size_gives_finite_repeatable_flow(method, height, width, seed):
    frames = np.random.default_rng(seed).integers(0, 256, (2, height, width, 3), np.uint8)
    fields = optical_flow(frames, method)
    assert fields.shape == (1, height, width, 2)
    assert np.isfinite(fields).all()
    assert_array_equal(fields, optical_flow(frames, method))


@given(height=st.integers(16, 60), width=st.integers(16, 60))
def test_tvl1_is_close_to_opencv_at_any_size(height, width):
    pair = [frame.copy() for frame in panning(height, width, 1, -1)]
    # Small frames are mostly border, where neither result has settled.
    assert mean_distance(ours(*pair), opencv(*pair)) < 0.1


def test_tvl1_is_close_to_opencv_on_real_clips(real_data):
    pairs = ucf_pairs(real_data, 6)
    assert np.mean([mean_distance(ours(*pair), opencv(*pair)) for pair in pairs]) < 0.05


@pytest.mark.parametrize("scene", ["Dimetrodon", "Grove2", "RubberWhale"])
def test_tvl1_is_as_accurate_as_opencv(real_data, scene):
    folder = real_data / "middlebury" / scene
    assert middlebury_error(folder, ours) < 1.05 * middlebury_error(folder, opencv)


@given(height=st.integers(1, 20), width=st.integers(1, 20), batch=st.integers(1, 8))
def test_batched_iterations_equal_whole_image_steps(height, width, batch):
    state, _ = kernels.Workspace(height, width).cleared(height, width)
    planes = state[1:-1, :, kernels.MARGIN : kernels.MARGIN + width].swapaxes(0, 1)
    flow = np.random.default_rng(0).normal(size=(2, height, width))
    planes[:2] = flow  # with no image gradients, only the smoothing acts
    step = kernels.COUPLING * kernels.PACE
    dual = np.zeros((2, 2, height, width))
    for _ in range(batch):
        change = step * sum(np.diff(dual[axis - 1], axis=axis, prepend=0) for axis in (1, 2))
        flow = flow + change
        slope = np.stack([np.diff(flow, axis=a, append=flow.take([-1], a)) for a in (1, 2)])
        slope *= kernels.STEP_PRODUCT / step
        dual = (dual + slope) / (1 + np.linalg.norm(slope, axis=0))
    last_change = kernels.iterate(state, width, batch)
    assert_allclose(planes[:2], flow, atol=1e-4)
    assert last_change == pytest.approx(np.sqrt(2 * np.mean(change**2)), abs=1e-4)


@each_method
def test_a_field_depends_on_its_own_pair_alone(method):
    frames = [texture(45, 61, seed) for seed in range(3)] + panning(45, 61, 2, 1, length=3)
    streamed = list(flow_fields(frames, method))
    assert_array_equal(streamed[-1], next(flow_fields(frames[-2:], method)))
    assert_array_equal(streamed, optical_flow(as_rgb(frames), method))


@each_method
def test_frames_may_be_strided_read_only_or_share_a_buffer(method):
    frames = np.stack(panning(40, 52, 1, 2, length=3))
    expected = list(flow_fields(frames, method))
    awkward = np.asfortranarray(frames)
    awkward.flags.writeable = False
    assert_array_equal(list(flow_fields(awkward, method)), expected)
    assert_array_equal(optical_flow(np.asfortranarray(as_rgb(frames)), method), expected)

    def through_one_buffer():
        buffer = np.empty_like(frames[0])
        for frame in frames:
            buffer[:] = frame
            yield buffer

    assert_array_equal(list(flow_fields(through_one_buffer(), method)), expected)


def test_frames_are_read_only_as_needed():
    seeds = count()
    fields = flow_fields((texture(20, 20, seed) for seed in islice(seeds, 100)), "tvl1")
    assert len(list(islice(fields, 3))) == 3
    assert next(seeds) == 4


def test_one_frame_gives_no_fields():
    assert optical_flow(np.zeros((1, 4, 5, 3), np.uint8)).shape == (0, 4, 5, 2)


@pytest.mark.parametrize(
    ("shape", "dtype", "method", "message"),
    [
        ((2, 4, 5), np.uint8, "tvl1", r"\(T, H, W, 3\).*got uint8 of shape \(2, 4, 5\)"),
        ((2, 3, 4, 5), np.uint8, "tvl1", r"shape \(2, 3, 4, 5\)"),
        ((0, 4, 5, 3), np.uint8, "tvl1", "not empty"),
        ((2, 4, 5, 3), np.float32, "tvl1", "must be uint8.*got float32"),
        ((1, 4, 5, 3), np.uint8, "raft", "'tvl1' or 'farneback'; got 'raft'"),
    ],
)
def test_bad_arguments_are_explained(shape, dtype, method, message):
    with pytest.raises(ValueError, match=message):
        optical_flow(np.zeros(shape, dtype), method)


@pytest.mark.parametrize(
    ("second", "message"),
    [(texture(8, 9), r"one size; got \(8, 8\), then \(8, 9\)"), (np.zeros((8, 8)), "got float64")],
)
def test_a_bad_frame_in_a_stream_is_refused(second, message):
    with pytest.raises(ValueError, match=message):
        list(flow_fields([texture(8, 8), second], "tvl1"))


def run_flow(method, then, **environment):
    """What a new process prints, after it has computed one field."""
    script = (
        "import sys, numpy; from actionmill.video.flow.methods import flow_fields;"
        f"list(flow_fields(numpy.arange(32, dtype='uint8').reshape(2, 4, 4), {method!r})); {then}"
    )
    inherited = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=inherited | environment, text=True).split()


def test_farneback_does_not_import_numba():
    assert run_flow("farneback", "print('numba' in sys.modules)") == ["False"]


@pytest.fixture
def read_only_install(tmp_path):
    """A copy of the package, with a file in place of its cache folder: that stops root too."""
    package = tmp_path / "site" / "actionmill"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(actionmill.__file__).parent, package, ignore=ignored)
    (package / "video/flow/__pycache__").touch()
    return package.parent


def kernels_compiled(install, home):
    report = (
        "from actionmill.video.flow import tvl1_kernels as kernels;"
        "print(*(name for name, kernel in vars(kernels).items()"
        " if hasattr(kernel, 'stats') and kernel.stats.cache_misses and name[0] != '_'))"
    )
    return run_flow(
        "tvl1", report, PYTHONPATH=str(install), HOME=str(home), XDG_CACHE_HOME=str(home / "cache")
    )


def test_processes_that_start_together_compile_each_kernel_once(read_only_install, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        together = pool.map(kernels_compiled, [read_only_install] * 3, [tmp_path] * 3)
        compilations = Counter(name for names in together for name in names)
    assert set(compilations.values()) == {1}
    assert kernels_compiled(read_only_install, tmp_path) == []


def test_tvl1_runs_with_nowhere_to_cache(read_only_install, tmp_path):
    (tmp_path / "file").touch()
    assert "iterate" in kernels_compiled(read_only_install, home=tmp_path / "file")
