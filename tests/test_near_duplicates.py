import cv2
import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from actionmill.config.settings import IndexSettings
from actionmill.datasets.clips import TEST, TRAIN, Clip
from actionmill.datasets.duplicates.fingerprints import find_copies
from actionmill.datasets.duplicates.matching import find_links, find_scene_links
from actionmill.datasets.duplicates.sources import Links
from actionmill.datasets.manifest import Manifest
from actionmill.datasets.public.demo import generate
from actionmill.datasets.splits.protocols import build_index
from actionmill.video.signature import SIGNATURE, fingerprint, signature
from media import cached, drifting_texture, encode, encode_quickly


@pytest.fixture
def signed(tmp_path):
    """The signatures of video files, or of arrays of frames."""

    def sign(video):
        if isinstance(video, np.ndarray):
            video = encode_quickly(tmp_path / "frames.avi", video)
        record = signature(frames := cached(video, tmp_path))
        record["fingerprint"] = fingerprint(frames)
        return record

    return lambda videos: np.array([sign(video) for video in videos], SIGNATURE)


def groups_of(count, pairs):
    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (count, count)))[1]


def room(seed, tint=(1, 1, 1), size=(160, 120)):
    """A frame with detail everywhere."""
    width, height = size
    blobs = np.random.default_rng(seed).uniform(70, 255, (height // 6, width // 6, 1)) * tint
    return cv2.resize(blobs.astype(np.uint8), size, interpolation=cv2.INTER_CUBIC)


def take(backdrop, seed, count=24):
    """A small figure that crosses a still frame."""
    frames = np.repeat(backdrop[None], count, axis=0)
    start, end = np.random.default_rng(seed).uniform(10, 110, (2, 2))
    for frame, centre in zip(frames, np.linspace(start, end, count).astype(int), strict=True):
        cv2.circle(frame, centre.tolist(), 5, (200, 0, 0), cv2.FILLED)
    return frames


def test_few_test_clips_of_ucf_keep_their_source_in_training(real_data, signed):
    videos = sorted((real_data / "ucf10/UCF-101").glob("*/*.avi"))
    signatures = signed(videos)
    links = Links(
        find_copies(signatures["fingerprint"]).tolist(),
        find_scene_links(signatures, [video.parent.name for video in videos]).tolist(),
    )
    sources, leaks = np.array([video.stem.rpartition("_")[0] for video in videos]), []
    for draw in range(40):
        names = [f"{draw}-{row}.avi" for row in range(len(videos))]
        clips = [
            Clip(name, (video.parent.name,), name, (TRAIN,), sha256=name)
            for name, video in zip(names, videos, strict=True)
        ]
        manifest = Manifest("by-source", 4, clips)
        index = build_index(manifest, {}, IndexSettings(), link_near_duplicates=lambda _: links)
        tested = np.array([clip.subsets == (TEST,) for clip in index.clips])
        leaks.append(np.isin(sources[tested], sources[~tested]).mean())
    print(f"leak: mean {np.mean(leaks):.3f}, worst {max(leaks):.3f}")
    assert np.quantile(leaks, 0.9) <= 0.05
    assert len({clip.group for clip in index.clips}) >= 80


def test_takes_from_a_fixed_camera_are_one_source_and_only_new_encodings_are_copies(
    tmp_path, signed
):
    takes = [take(room(0), seed) for seed in range(30)]
    smaller = encode(tmp_path / "smaller.mp4", takes[3], s="96x72", crf=26)
    larger = encode(tmp_path / "larger.mkv", takes[7], s="480x360")
    files = [encode(tmp_path / f"{row}.avi", frames) for row, frames in enumerate(takes)]
    links = find_links(signed([*files, smaller, larger, files[9]]))
    assert links.copies.tolist() == [[3, 30], [7, 31], [9, 32]]
    assert set(groups_of(33, links.same_source)) == {0}


def test_more_copies_than_neighbours_form_one_group(signed):
    signatures = signed([take(room(0), 0), take(room(0), 1)]).repeat(150)
    assert groups_of(300, find_links(signatures).copies).tolist() == [0] * 150 + [1] * 150


def test_a_place_is_known_after_a_pan_and_in_other_light(signed):
    warm, cold = (room(0, tint, size=(200, 120)) for tint in [(1, 0.7, 0.4), (0.4, 0.7, 1)])
    elsewhere = room(1, (0.4, 1, 0.4))
    links = find_links(signed([take(warm[:, :160], 0), take(cold[:, 40:], 1), take(elsewhere, 2)]))
    assert links.same_source.tolist() == [[0, 1]]
    assert not len(links.copies)


def test_a_dim_place_has_landmarks_and_the_codecs_blocks_are_none(signed):
    flat = drifting_texture(8, (32, 24)) // 16 + 100
    dim, blocky = signed([take(room(0) // 4, 0), flat])["landmark_count"]
    assert (dim > 200, blocky) == (True, 0)


@pytest.mark.parametrize("zoom", [1.2, 1.5, 1.8])
def test_a_place_is_known_after_a_zoom(signed, zoom):
    warm, cold = (room(0, tint) for tint in [(1, 0.7, 0.4), (0.4, 0.7, 1)])
    closer = cv2.resize(cold, None, fx=zoom, fy=zoom)[10:130, 10:170]
    assert find_links(signed([take(warm, 0), take(closer, 1)])).same_source.tolist() == [[0, 1]]


@pytest.mark.parametrize("mark", [np.s_[:28, :40], np.s_[-18:]], ids=["logo", "caption"])
def test_a_shared_mark_does_not_link_videos(signed, mark):
    backdrops = [room(0, (1, 0.5, 0.3)), room(1, (0.3, 0.5, 1))]
    for backdrop in backdrops:
        backdrop[mark] = np.where(room(2) > 160, 255, 0)[mark]
    assert not len(find_links(signed(map(take, backdrops, [0, 1]))).same_source)


def test_black_borders_are_left_out(signed):
    frames = take(room(0, (1, 0.7, 0.4)), 0)
    plain, boxed = signed([frames, np.pad(frames, [(0, 0), (32, 32), (0, 0), (0, 0)])])
    assert boxed["aspect"] == pytest.approx(plain["aspect"], rel=0.02)
    assert plain["colours"] @ boxed["colours"] > 0.9


@pytest.mark.filterwarnings("ignore:.*did not use these options")
def test_separate_sources_stay_mostly_apart(tmp_path, signed):
    generate(tmp_path / "demo")
    videos = sorted((tmp_path / "demo/spin").iterdir())
    links = find_links(signed(videos))
    assert len(set(groups_of(len(videos), links.same_source))) > 0.7 * len(videos)
    assert not len(links.copies)


def test_degenerate_videos_are_copies_of_themselves_only(signed):
    flat = [np.full((3, 16, 16, 3), colour, np.uint8) for colour in (0, 255, (200, 0, 0))]
    one_lit_row = np.zeros((3, 256, 1024, 3), np.uint8)
    one_lit_row[:, 100] = 60
    shapes = [(1, (64, 48)), (5, (16, 16)), (5, (48, 160)), (5, (1024, 16))]
    videos = [*flat[1:], *(drifting_texture(*shape) for shape in shapes)]
    for dark in (flat[0], one_lit_row):
        first, second = signed([dark, *videos]), signed([dark, *videos])
        assert first.tobytes() == second.tobytes()
        assert np.isfinite(first["colours"]).all()
        copies = find_links(np.concatenate([first, second])).copies
        assert copies.tolist() == [[row, row + len(first)] for row in range(len(first))]


@pytest.mark.parametrize("count", [0, 1])
def test_fewer_than_two_clips_have_no_links(signed, count):
    links = find_links(signed([drifting_texture(2)] * count))
    assert links.copies.shape == links.same_source.shape == (0, 2)
