import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, default_collate

from actionmill.config import settings
from actionmill.datasets.clips import Clip
from actionmill.inputs import crops
from actionmill.inputs.clip import ClipInput
from actionmill.inputs.loading import ShardReader, TrainingSamples
from actionmill.inputs.pixels import MEAN, STD, cut, normalised_rgb
from actionmill.inputs.super_image import SuperImageInput
from actionmill.storage.shards.layout import ShardSet
from actionmill.storage.shards.writer import write_shard
from actionmill.video import sampling
from actionmill.video.decode import frames_to_cache
from actionmill.video.packets import compress
from media import (
    all_views,
    cached,
    drifting_texture,
    encode,
    encode_quickly,
    grey_ramp,
    indices_of,
    rgb_frames,
)


def as_pixels(normalised):
    """(..., 3, H, W) back to (..., H, W, 3) from 0 to 255."""
    return 255 * (normalised.movedim(-3, -1).numpy() * STD + MEAN)


def clip_feed(**changes):
    return ClipInput(**{"frames": 4, "size": 16, "seconds": 0.4, **changes})


@pytest.mark.parametrize("flip", [False, True])
def test_cropped_pixels_are_those_of_ffmpegs_conversion(flip, tmp_path):
    video = cached(encode(tmp_path / "clip.mp4", drifting_texture(3)), tmp_path)
    planes = cut(video, np.arange(3), crops.Box(10, 6, 32, 20), (32, 20), flip=flip)
    expected = rgb_frames(video)[:, 6:26, 10:42]
    difference = as_pixels(normalised_rgb(planes)) - (expected[:, :, ::-1] if flip else expected)
    assert np.abs(difference).max() < 4


@pytest.mark.parametrize("fps", [10, 20, 30])
def test_clips_span_the_same_time_at_any_frame_rate(fps, tmp_path):
    video = cached(encode(tmp_path / "ramp.mp4", grey_ramp(fps), fps=fps), tmp_path)
    clips = all_views(clip_feed(), video, clips=3, crops=1)[:, 0]
    seconds = [np.array(indices_of(as_pixels(clip.transpose(0, 1)))) / fps for clip in clips]
    assert np.allclose(seconds, np.add.outer([0, 0.3, 0.6], [0, 0.1, 0.2, 0.3]))


@pytest.mark.parametrize(("count", "shown"), [(1, [0] * 4), (2, [0, 1, 1, 1]), (3, [0, 1, 2, 2])])
def test_short_videos_repeat_their_last_frame(count, shown, tmp_path):
    video = cached(encode(tmp_path / "ramp.mp4", grey_ramp(count), fps=10), tmp_path)
    sample = clip_feed().sample(video, np.random.default_rng(0), flip=False)
    assert indices_of(as_pixels(normalised_rgb(sample))) == shown
    assert all_views(clip_feed(), video, clips=10, crops=3).shape == (10, 3, 3, 4, 16, 16)


def test_differences_show_what_moves_and_not_the_background(tmp_path):
    frames = np.repeat(drifting_texture(1, (32, 32)), 10, axis=0)
    frames[5:, :16] = 255
    video = cached(encode(tmp_path / "flash.mp4", frames, fps=10), tmp_path)
    clip = all_views(clip_feed(differences=True), video, clips=1, crops=1)[0, 0]
    assert (clip.abs().mean((0, 2, 3)) > 0.5).tolist() == [False, True, False, False]
    assert clip[:, :, 10:].abs().max() < 0.3


@given(st.lists(st.floats(0.02, 2), max_size=40), st.floats(0.1, 5), st.integers(0, 99))
def test_a_window_shows_what_was_on_screen(gaps, seconds, seed):
    times = np.cumsum([0.0, *gaps])
    start = sampling.random_start(times, seconds, np.random.default_rng(seed))
    assert 0 <= start <= max(0, sampling.duration(times) - seconds) + 0.01
    for step, index in enumerate(sampling.window(times, start, seconds, 8)):
        moment = start + step * seconds / 8
        assert times[index] <= moment + 0.01
        assert index == len(times) - 1 or moment < times[index + 1]


@pytest.mark.parametrize("portrait", [False, True])
def test_three_crops_cover_the_long_side(portrait, tmp_path):
    frames = np.repeat(np.uint8([0, 80, 160]), 32)[:, None] * np.ones((2, 32, 96, 3), np.uint8)
    frames = frames.swapaxes(1, 2) if portrait else frames
    video = cached(encode(tmp_path / "thirds.mp4", frames), tmp_path)
    views = all_views(clip_feed(), video, clips=1, crops=3)[0]
    assert indices_of(as_pixels(views[:, :, 0])) == [0, 10, 20]


def test_super_image_fills_its_grid_row_by_row(tmp_path):
    tiles = cached(encode(tmp_path / "tiles.mp4", grey_ramp(8)), tmp_path)
    feed = SuperImageInput(frames=8, size=16)
    sample = feed.sample(tiles, np.random.default_rng(0), flip=False)
    for image in (feed.batch(default_collate([sample]))[0], all_views(feed, tiles)[0, 1]):
        cells = [image[:, y : y + 16, x : x + 16] for y in (0, 16, 32) for x in (0, 16, 32)]
        assert indices_of(map(as_pixels, cells[:8])) == list(range(8))
        assert not cells[8].any()


@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 999))
def test_crops_lie_inside_the_picture(half_width, half_height, seed):
    width, height, rng = 2 * half_width, 2 * half_height, np.random.default_rng(seed)
    for box in (
        crops.multi_scale(width, height, rng),
        crops.scale_jitter(width, height, (1, 1.5), seed % 2 == 0, rng),
    ):
        assert all(value >= 0 and value % 2 == 0 for value in box)
        assert box.left < box.left + box.width <= width
        assert box.top < box.top + box.height <= height


def test_multi_scale_has_tsns_ten_shapes_and_thirteen_places():
    rng = np.random.default_rng(0)
    boxes = {crops.multi_scale(340, 256, rng) for _ in range(3000)}
    assert len({box[2:] for box in boxes}) == 10
    assert {box.width for box in boxes} == {256, 224, 192, 168}
    assert len([box for box in boxes if box[2:] == (192, 192)]) == 13


def samples_of(folder, labels, **training):
    video = encode_quickly(folder / "clip.avi", drifting_texture(40))
    shards = ShardSet(folder, 1)
    write_shard(shards.path(0), [("x", compress(frames_to_cache(video, settings.FrameSettings())))])
    source = ShardReader({"clip": clip_feed(crop="random")}, {"clip": shards})
    clips = [Clip("x", (label,), "", ()) for label in labels]
    training = settings.Training(epochs=2, lr=1, **training)
    return TrainingSamples(source, clips, sorted(set(labels)), training)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_draws_differ_by_sample_and_epoch_but_not_by_worker(start_method, tmp_path):
    samples = samples_of(tmp_path, "ab" * 4, batch_size=4)

    def lumas(**workers):
        batches = DataLoader(samples, batch_sampler=samples.batches(range(2)), **workers)
        return torch.cat([planes["clip"][0] for planes, _ in batches])

    alone = lumas()
    assert len(alone.unique(dim=0)) == 16
    assert torch.equal(
        alone, lumas(num_workers=2, multiprocessing_context=start_method, timeout=90)
    )


@pytest.mark.parametrize(("clips", "sizes"), [(9, [4, 4]), (5, [4]), (3, [3]), (1, [2])])
def test_every_epoch_has_a_step_and_no_batch_of_one(clips, sizes, tmp_path):
    batches = list(samples_of(tmp_path, "a" * clips, batch_size=4).batches([0]))
    assert list(map(len, batches)) == sizes
    assert len({row for batch in batches for *_, row in batch}) == min(clips, sum(sizes))


def test_batches_of_a_few_classes(tmp_path):
    samples = samples_of(tmp_path, "abcdef" * 4, batch_size=6, clips_per_class=3)
    for batch in samples.batches(range(3)):
        _, counts = np.unique(samples.labels[[row for *_, row in batch]], return_counts=True)
        assert counts.tolist() == [3, 3]


LOADS_WITH_A_WORKER = """
import torch
from actionmill.errors import explanation_of
from actionmill.inputs.loading import loader
from actionmill.runtime.devices import Hardware

items = [{"clip": [torch.ones(10**6)]}]
hardware = Hardware(torch.device("cpu"), False, 1, workers=1)
for batching in {"batch_sampler": [[0]]}, {"batch_size": None}:
    try:
        list(loader(items, hardware, timeout=30, **batching))
    except Exception as error:
        print(explanation_of(error))
"""


def test_too_little_shared_memory_is_named_in_training_and_in_scoring():
    with_a_small_shm = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=1m none /dev/shm && "$@"',
        "-",
    ]
    if not shutil.which("unshare") or subprocess.run([*with_a_small_shm, "true"]).returncode:
        pytest.skip("needs root on Linux, to mount a /dev/shm of its own")
    command = [*with_a_small_shm, sys.executable, "-c", LOADS_WITH_A_WORKER]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    assert said.count("/dev/shm is too small for the data loader. Start Docker with") == 2
