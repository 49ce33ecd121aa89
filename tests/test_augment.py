import cv2
import numpy as np
import pytest
import torch

from actionmill.inputs import augment, pixels
from actionmill.inputs.clip import Augmentation, ClipInput
from actionmill.inputs.crops import Box
from media import cached, drifting_texture, encode

NOTHING = dict.fromkeys(Augmentation.model_fields, 0)
BOX = Box(8, 4, 40, 40)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    return cached(encode(folder / "x.mp4", drifting_texture(60)), folder)


def draws(count=400, **settings):
    rng = np.random.default_rng(0)
    return [augment.draw(Augmentation(**settings), BOX, 40, 16, False, rng) for _ in range(count)]


def test_lab_shift_is_opencvs():
    rgb = np.random.default_rng(0).uniform(0.2, 0.8, (8, 8, 3)).astype(np.float32)
    shift = np.float32([7, -5, 4])
    expected = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab) + shift, cv2.COLOR_Lab2RGB)
    found = augment.shift_in_lab(torch.tensor(rgb).movedim(2, 0), torch.tensor(shift))
    assert found.movedim(0, 2).numpy() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("size", [40, 32])
def test_warp_that_changes_nothing_is_the_plain_crop(video, flip, size):
    drawn = augment.draw(Augmentation(**NOTHING), BOX, size, 2, flip, np.random.default_rng(0))
    frames = np.arange(2)
    warped = pixels.warp(video, frames, drawn.warp, size)
    for ours, plain in zip(
        warped, pixels.cut(video, frames, BOX, (size, size), flip=flip), strict=True
    ):
        assert (ours.float() - plain).abs().mean() < 0.6


def test_rotations_come_in_steps_unless_the_deformation_is_joint():
    def angles(chance):
        warps = [each.warp for each in draws(joint_chance=chance)]
        return {round(float(np.degrees(np.arctan2(warp[0, 1], warp[0, 0]))), 3) for warp in warps}

    assert angles(0) == set(range(-10, 11, 2))
    assert 14 < max(map(abs, angles(1))) <= 15


def test_speed_varies_and_joint_deformation_skips_frames():
    steps = np.diff([each.moments for each in draws(joint_chance=0)])
    assert (steps.min(), steps.max()) == pytest.approx((0.8, 1.2), abs=0.01)
    assert np.ptp(steps, axis=1).max() < 1e-9
    skipped = 2 * (np.diff([each.moments for each in draws(joint_chance=1, speed=0)]) - 1)
    assert (skipped.mean(), skipped.var()) == pytest.approx((0.5, 0.5), abs=0.05)


def test_a_fifth_of_the_clips_lose_four_neighbouring_frames(video):
    assert np.mean([not each.visible.all() for each in draws()]) == pytest.approx(0.2, abs=0.05)
    feed = ClipInput(frames=16, size=32, seconds=1, augment={"drop_chance": 1})
    sample = feed.sample(video, np.random.default_rng(0), flip=False)
    clip = feed.batch([part[None] for part in sample])[0]
    blank = [frame for frame in range(16) if not clip[:, frame].any()]
    assert blank == list(range(blank[0], blank[0] + 4))
