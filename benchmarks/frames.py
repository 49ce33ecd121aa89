"""The frame cache: its size, the decode stage, and one training sample. All on one core."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import ffmpeg
import numpy as np

from actionmill import read_video
from actionmill.config.settings import FrameSettings, Runtime
from actionmill.datasets.clips import Clip
from actionmill.inputs.loading import InputReader, ShardReader, TrainingSamples
from actionmill.runtime.devices import set_up_job
from actionmill.storage.files import DigestMemo
from actionmill.storage.shards.layout import ShardSet
from actionmill.storage.shards.reader import Shard
from actionmill.workflow.jobs import Context, DerivedJob, FramesJob
from actionmill.workflow.stages import derived
from actionmill.workflow.stages import frames as frames_stage
from benchmarks.measure import Row, race, shipped_model

CAPS = FrameSettings()
SAMPLES = 60


def rows(data: Path) -> Iterator[Row]:
    set_up_job(Runtime(device="cpu"), "auto", cores=1)  # as a job does; the peers gain by it too
    ucf = sorted(data.glob("ucf10/*/*/*.avi"))[5::16]
    kinetics = sorted(data.glob("samples/kinetics400/*.mp4"))
    with tempfile.TemporaryDirectory() as scratch:
        for name, videos, smaller, psnr in [("UCF101", ucf, 4, 40), ("Kinetics", kinetics, 3, 37)]:
            caches = Caches(videos, Path(scratch, name))
            stage = caches.stage_row(name)
            yield caches.size_row(name, smaller, psnr)
            if videos is ucf:
                yield stage
            yield caches.sample_row(name)
        for lines, fps in (720, 30), (1080, 30), (1080, 60):
            folder = Path(scratch, f"{lines}p{fps}")
            folder.mkdir()
            large = [_enlarged(each, folder / each.name, lines, fps) for each in kinetics]
            yield Caches(large, folder).stage_row(f"{lines}p H.264 at {fps} fps", target=2)


class Caches:
    """The same videos as shards and as folders of JPEG files."""

    def __init__(self, videos: list[Path], folder: Path) -> None:
        self.digests = DigestMemo({})  # as the plan hands them to a job
        self.clips = [
            Clip(name, ("class",), "", (), sha256=self.digests.of(name)[1])
            for name in map(str, videos)
        ]
        self.jpegs = folder / "jpeg"
        self.frames, self.tiles = ShardSet(folder / "frames", 1), ShardSet(folder / "tiles", 1)

    def write_shards(self) -> None:
        frames_stage.run(
            FramesJob(
                shard=self.frames.path(0),
                dataset="",
                clips=self.clips,
                caps=CAPS,
                digests=self.digests,
            ),
            Context(),
        )

    def write_jpegs(self) -> None:
        for number, clip in enumerate(self.clips):
            (self.jpegs / str(number)).mkdir(parents=True, exist_ok=True)
            capture = cv2.VideoCapture(clip.video, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
            index, step = 0, max(1, round(capture.get(cv2.CAP_PROP_FPS) / CAPS.max_fps))
            while (frame := capture.read()[1]) is not None:
                for _ in range(step - 1):
                    capture.grab()
                if (scale := CAPS.short_side / min(frame.shape[:2])) < 1:
                    frame = cv2.resize(frame, None, fx=scale, fy=scale)
                cv2.imwrite(f"{self.jpegs}/{number}/{index}.jpg", frame)
                index += 1

    def stage_row(self, name: str, target: float = 1) -> Row:
        times = race(self.write_jpegs, self.write_shards, rounds=3)
        count = len(list(self.jpegs.rglob("*.jpg")))
        peer, ours = (1000 * each / count for each in times)
        return Row(f"Decode stage, {name}", "VideoCapture, imwrite", peer, ours, "ms/frame", target)

    def size_row(self, name: str, smaller: float, psnr: float) -> Row:
        sizes = [file.stat().st_size for file in self.jpegs.rglob("*.jpg")]
        peer, ours = np.mean(sizes) / 1000, self.frames.path(0).stat().st_size / len(sizes) / 1000
        quality = np.mean([self._psnr(clip) for clip in self.clips])
        remark = f"{quality:.1f} dB PSNR (target {psnr})"
        work = f"Frames on disk, {name}"
        return Row(work, "JPEG files", peer, ours, "kB/frame", smaller, remark, quality >= psnr)

    def _psnr(self, clip: Clip) -> float:
        video, source = Shard(self.frames.path(0)).video(clip.name), read_video(clip.video)
        size = {"width": source.shape[2], "height": source.shape[1]}
        images = video.frames_at(np.arange(len(video)))
        return cv2.PSNR(np.stack([p.to_ndarray(format="rgb24", **size) for p in images]), source)

    def source(self) -> InputReader:
        inputs, names = shipped_model("hdca").inputs, [clip.name for clip in self.clips]
        job = DerivedJob(self.tiles.path(0), self.frames.path(0), names, inputs.super_image)
        derived.run(job, Context())
        return ShardReader(inputs.declared(), {"super_image": self.tiles, "clip": self.frames})

    def sample_row(self, name: str) -> Row:
        from torchcodec.decoders import VideoDecoder  # the other parts run without it

        samples = TrainingSamples(self.source(), self.clips, ["class"], shipped_model("hdca").train)
        draws = [(0, place, place % len(self.clips)) for place in range(SAMPLES)]
        shard = Shard(self.frames.path(0))
        times = [shard.video(clip.name).times for clip in self.clips]

        def from_jpegs(row: int, indices: list[int]) -> list[np.ndarray]:
            return [
                cv2.imread(f"{self.jpegs}/{row}/{i}.jpg", cv2.IMREAD_COLOR_RGB) for i in indices
            ]

        def from_source(row: int, indices: list[int]) -> list[np.ndarray]:
            decoder = VideoDecoder(
                self.clips[row].video, dimension_order="NHWC", seek_mode="approximate"
            )
            return list(decoder.get_frames_at(indices).data.numpy())

        def peer_samples(read) -> None:
            for _, place, row in draws:
                frames = read(row, _hdca_indices(times[row], np.random.default_rng(place)))
                out = np.empty((len(frames), 224, 224, 3), np.uint8)
                for frame, target in zip(frames, out, strict=True):
                    cv2.resize(frame[20:220, 60:260], (224, 224), target)

        jpeg, torchcodec, ours = (
            1000 * each / SAMPLES
            for each in race(
                lambda: peer_samples(from_jpegs),
                lambda: peer_samples(from_source),
                lambda: [samples[draw] and None for draw in draws],
                rounds=5,
            )
        )
        peer, peer_name = min((jpeg, "JPEG folder"), (torchcodec, "torchcodec"))
        remark = f"JPEG folder {jpeg:.1f}, torchcodec {torchcodec:.1f}; ours is YUV, theirs RGB"
        return Row(f"One HDCA sample, {name}", peer_name, peer, ours, "ms", 2.5, remark)


def _hdca_indices(times: np.ndarray, rng: np.random.Generator) -> list[int]:
    moments = rng.uniform(0, max(0, times[-1] - 64 / 30)) + np.arange(32) / 15
    moments = np.concatenate([moments, (np.arange(8) + 0.5) / 8 * times[-1]])
    return sorted((times.searchsorted(moments, "right") - 1).tolist())


def _enlarged(video: Path, target: Path, lines: int, fps: int) -> Path:
    """60 frames, all different."""
    filters = f"setpts=N/{fps}/TB,scale={lines * 16 // 9}:{lines},setsar=1"
    options = {"vcodec": "libx264", "crf": 21, "preset": "faster", "vframes": 60, "r": fps}
    ffmpeg.input(str(video)).video.output(str(target), vf=filters, **options).run(quiet=True)
    return target
