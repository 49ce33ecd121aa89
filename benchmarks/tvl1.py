"""TV-L1 against OpenCV's, on one core each: speed, and how far the results differ."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from actionmill.video.flow.methods import Flow, Pixels, flow_fields, optical_flow
from benchmarks.measure import Row, race

CLIPS = 12
FIRST_FRAME = 20
UNKNOWN_FLOW = 1e9  # Middlebury marks pixels without a true flow by larger values

Pair = tuple[Pixels, Pixels]


def ours(first: Pixels, second: Pixels) -> Flow:
    return next(flow_fields((first, second), "tvl1"))


def opencv(first: Pixels, second: Pixels) -> Flow:
    return cv2.optflow.DualTVL1OpticalFlow_create().calc(first, second, None)


def mean_distance(field: Flow, reference: Flow) -> float:
    known = np.abs(reference).max(axis=-1) < UNKNOWN_FLOW
    return float(np.linalg.norm((field - reference)[known], axis=-1).mean())


def frame_pair(video: Path, gap: int) -> Pair:
    with av.open(video) as container:
        frames = islice(container.decode(video=0), FIRST_FRAME, FIRST_FRAME + gap + 1, gap)
        first, second = (
            cv2.cvtColor(frame.to_ndarray(format="rgb24"), cv2.COLOR_RGB2GRAY) for frame in frames
        )
    return first, second


def ucf_pairs(data: Path, count: int) -> list[Pair]:
    """Pairs from clips spread over the classes: by turns neighbours, and two frames apart."""
    videos = sorted((data / "ucf10").rglob("*.avi"))
    chosen = videos[:: len(videos) // count][:count]
    return [frame_pair(video, gap=1 + index % 2) for index, video in enumerate(chosen)]


def middlebury_error(scene: Path, estimate: Callable[[Pixels, Pixels], Flow]) -> float:
    first, second = (
        cv2.cvtColor(cv2.imread(str(scene / name)), cv2.COLOR_BGR2GRAY)
        for name in ("frame10.png", "frame11.png")
    )
    return mean_distance(estimate(first, second), cv2.readOpticalFlow(str(scene / "flow10.flo")))


@contextmanager
def _one_thread() -> Iterator[None]:
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def _compare(pair: Pair) -> tuple[float, float, float]:
    """OpenCV's seconds a pair, ours through `optical_flow`, and the distance of the results."""
    clip, fields = np.stack([*pair, pair[0]])[..., None].repeat(3, 3), {}
    peer_seconds, our_seconds = race(
        lambda: fields.update(peer=[opencv(*pair), opencv(*pair[::-1])]),
        lambda: fields.update(ours=optical_flow(clip)),
        rounds=2,
    )
    return (
        peer_seconds / 2,
        our_seconds / 2,
        mean_distance(fields["ours"], np.array(fields["peer"])),
    )


def rows(data: Path) -> Iterator[Row]:
    pairs = ucf_pairs(data, CLIPS)
    scenes = sorted(truth.parent for truth in (data / "middlebury").glob("*/flow10.flo"))
    with _one_thread():
        ours(*pairs[0])  # loads the kernels
        peer_seconds, our_seconds, distance = np.mean([_compare(pair) for pair in pairs], axis=0)
        our_error, peer_error = (
            np.mean([middlebury_error(scene, estimate) for scene in scenes])
            for estimate in (ours, opencv)
        )
    yield Row(
        work="TV-L1, 3-frame clips, per core",
        peer_name="OpenCV's DualTVL1OpticalFlow",
        peer=1000 * float(peer_seconds),
        ours=1000 * float(our_seconds),
        unit="ms a pair",
        target=50,
        remark=f"mean distance {distance:.3f} px; "
        f"Middlebury error {our_error:.3f} px against {peer_error:.3f}",
        good_enough=distance <= 0.05 and our_error <= 1.05 * peer_error,
    )
