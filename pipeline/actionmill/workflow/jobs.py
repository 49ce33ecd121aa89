"""What each stage is told: one typed job per stage. `stages/<module>.py` runs it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from actionmill.config.settings import FrameSettings, IndexSettings, Runtime, Study
from actionmill.datasets.clips import Clip
from actionmill.datasets.manifest import Manifest
from actionmill.inputs.base import Input
from actionmill.inputs.features import FeaturesInput
from actionmill.inputs.kinds import Inputs
from actionmill.models.catalog import Paper
from actionmill.models.model_settings import Model
from actionmill.models.suffixes import Variant
from actionmill.storage.files import DigestMemo
from actionmill.storage.paths import ReportFiles, RunFolder, StudyFiles
from actionmill.storage.shards.layout import ShardSet

if TYPE_CHECKING:
    from actionmill.datasets.recordings import Recording

# Raise a stage's version when its result changes for the same input. Tests guard the data stages.
VERSIONS = {
    "fetch": 1,
    "manifest": 1,
    **{kind.stage: kind.stage_version for kind in Inputs.kinds()},
    FeaturesInput.stage: FeaturesInput.stage_version,
    "index": 4,
    "train": 3,
    "score": 1,
    "report": 6,
    "study": 4,
    "page": 3,
    "study_page": 2,
    "overview": 1,
}
WINDOWS_VERSION = 1  # of the features of whole recordings, which `features` also makes
SHARD_STAGES = sorted({kind.stage for kind in Inputs.kinds()} | {FeaturesInput.stage})


class Context(NamedTuple):
    """What a job learns only when it starts."""

    cores: int = 1
    checkpoint: Path = Path("checkpoint.pt")  # where it may save unfinished work


class Job:
    module: ClassVar[str]
    rule: ClassVar[str | None] = None  # if it is not named like the module

    @property
    def stage(self) -> str:
        """The name of its Snakemake rule."""
        return self.rule or self.module


@dataclass(frozen=True)
class FetchJob(Job):
    module = "fetch"
    dataset: str
    marker: Path
    mirror: str | None  # if given, every file comes from <mirror>/<dataset>/<file name>


@dataclass(frozen=True)
class ManifestJob(Job):
    module = "manifest"
    manifest: Manifest
    path: Path


@dataclass(frozen=True)
class FramesJob(Job):
    module = "frames"
    shard: Path
    dataset: str
    clips: list[Clip]
    caps: FrameSettings
    digests: DigestMemo
    fps: float | None = None  # of folders of frames


@dataclass(frozen=True)
class DerivedJob(Job):
    """Makes a shard for an input, such as flow, from the frame shard of the same number."""

    module = "derived"
    shard: Path
    frames: Path
    names: list[str]
    kind: Input

    @property
    def stage(self) -> str:
        return self.kind.stage


@dataclass(frozen=True)
class EncodingJob(Job):
    rule = "features"
    shard: Path
    settings: FeaturesInput
    runtime: Runtime
    reuse: bool  # whether features that are cached already may be kept


@dataclass(frozen=True)
class FeaturesJob(EncodingJob):
    """Encodes the clips of one frame shard."""

    module = "features"
    frames: Path
    clips: list[Clip]


@dataclass(frozen=True)
class WindowsJob(EncodingJob):
    """Encodes whole recordings. Caching their frames would take a gigabyte for each hour."""

    module = "windows"
    dataset: str
    videos: list[Clip]  # one for each content
    caps: FrameSettings
    digests: DigestMemo
    fps: float | None = None  # of folders of frames


@dataclass(frozen=True)
class IndexJob(Job):
    module = "index"
    dataset: str
    frames: ShardSet
    settings: IndexSettings
    protocol: str
    path: Path


@dataclass(frozen=True)
class NetworkJob(Job):
    """Runs a network on one split. An equal result is copied from another experiment."""

    index_path: Path
    split: int
    model: Model
    code: str  # the digest of the network's source when the job was planned
    shards: Mapping[str, ShardSet]  # by input
    folder: RunFolder
    runtime: Runtime


@dataclass(frozen=True)
class TrainJob(NetworkJob):
    module = "train"
    dataset: str
    caps: FrameSettings
    parent: RunFolder | None  # the model to fine-tune


@dataclass(frozen=True)
class ScoreJob(NetworkJob):
    module = "score"


@dataclass(frozen=True)
class FitHeadsJob(TrainJob):
    """Trains `auto`, from cached features."""

    module = "fit_heads"
    rule = "train"


@dataclass(frozen=True)
class ScoreHeadsJob(ScoreJob):
    module = "score_heads"
    rule = "score"


@dataclass(frozen=True)
class FitEventsJob(TrainJob):
    """Trains `auto-events`. It reads no index: the plan has split the recordings."""

    module = "fit_events"
    rule = "train"
    protocol: str
    recordings: list["Recording"]
    classes: list[str]


@dataclass(frozen=True)
class EventsReportJob(Job):
    """Scores `auto-events`, which takes only seconds, and writes its report."""

    module = "events_report"
    rule = "report"
    dataset: str
    model_name: str
    model: Model
    protocol: str
    shards: Mapping[str, ShardSet]
    tested: Mapping[RunFolder, list["Recording"]]
    final: RunFolder | None
    left_out: Mapping[str, str]  # the reason, by video
    files: ReportFiles


@dataclass(frozen=True)
class DetectionPageJob(Job):
    """The page of events, or of clips with several labels."""

    module = "detection_page"
    rule = "page"
    files: ReportFiles
    page: Path
    videos: Path | None  # the dataset's folder. Without it, mistakes are named and not shown
    fps: float | None  # of folders of frames


@dataclass(frozen=True)
class ReportJob(Job):
    module = "report"
    dataset: str
    model_name: str
    model: Model
    paper: Paper | None
    index_path: Path
    folders: list[RunFolder]
    final: RunFolder | None  # the model that is trained on all clips, after a cross-validation
    files: ReportFiles


@dataclass(frozen=True)
class MultiLabelReportJob(ReportJob):
    module = "multi_label_report"
    rule = "report"


@dataclass(frozen=True)
class PageJob(Job):
    module = "page"
    files: ReportFiles
    page: Path
    folders: Mapping[int, RunFolder]  # by split
    model: Model
    code: str
    frames: ShardSet | None  # without them, the mistakes are named and not shown
    index_path: Path | None = None
    features: Mapping[str, ShardSet] = field(default_factory=dict)  # of auto, by encoder


@dataclass(frozen=True)
class StudyJob(Job):
    module = "study"
    study: Study
    reports: Mapping[str, list[ReportFiles]]  # for each row, one per seed
    papers: Mapping[str, Paper | None]
    files: StudyFiles
    variants: Mapping[str, Variant]


@dataclass(frozen=True)
class StudyPageJob(Job):
    module = "study_page"
    files: StudyFiles
    page: Path


@dataclass(frozen=True)
class OverviewJob(Job):
    module = "overview"
    current: list[Path]  # the summaries and the pages that may be shown
    stale: list[Path]  # other summaries
    page: Path
