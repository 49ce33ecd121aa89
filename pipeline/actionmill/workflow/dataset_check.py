"""`actionmill check`: what a folder holds, what is wrong with it, and what a run will take."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from actionmill.datasets.clips import Clip
from actionmill.datasets.labels.reading import (
    check_label_file_exists,
    chosen_labels,
    read_labelled_clips,
    read_labels,
)
from actionmill.datasets.layouts import get_layout, require_videos
from actionmill.datasets.recordings import default_model
from actionmill.datasets.scan import Listing, scan
from actionmill.errors import InputError
from actionmill.models.catalog import Catalog
from actionmill.models.model_settings import Model
from actionmill.runtime.progress import track
from actionmill.runtime.threads import usable_cores
from actionmill.storage.files import file_digest
from actionmill.video.container import Facts, UnreadableVideo
from actionmill.video.decode import verify
from actionmill.workflow.plan.cost import (
    Machine,
    Workload,
    count_gmacs,
    encoding_cost,
    format_bytes,
    format_duration,
    frame_cache_cost,
    network_seconds,
    seconds_per_segment,
    typical_clip,
)
from actionmill.workflow.project import current_catalog

_MOST_LISTED, _ROWS_SHOWN = 30, 5
_SOURCES_FOR_ALL_SUBSETS = 3


def findings(
    folder: Path, model_name: str | None, labels: Path | None, given: dict[str, object]
) -> Iterator[str]:
    """Lines to print, each as soon as it is known. Nothing is written."""
    catalog = current_catalog()
    catalog.model(model_name or "auto")
    name = folder.absolute().name
    settings = catalog.params.labels_of(name).model_copy(update=given)
    layout, listing = get_layout(name), chosen_labels(scan(folder, settings))
    require_videos(listing)
    check_label_file_exists(labels)
    listing = replace(listing, label_file=labels or listing.label_file)
    clips, present = layout.read_within_limits(listing), set(listing.videos)
    model_name = model_name or default_model(clips)
    labelled = [clip for clip in clips if clip.stratum]
    videos = sorted({clip.video for clip in labelled} & present)
    with ThreadPoolExecutor(usable_cores()) as pool:
        verdicts = pool.map(
            partial(_verdict, fps=settings.fps), (folder / video for video in videos)
        )
        bar = track(verdicts, "reading", len(videos))
        read = dict(zip(videos, bar, strict=True))
    problems = {c.name: why for c in labelled if (why := _problem(c, read.get(c.video)))}
    usable = [clip for clip in labelled if clip.name not in problems]
    copies = _copies(folder, usable)

    counts = Counter(clip.stratum for clip in usable)
    yield f"{folder}: {len(usable):,} usable clips in {len(counts):,} classes"
    yield from (f"  {count:>7,}  {label}" for label, count in sorted(counts.items()))
    subsets = Counter(clip.subsets[0] for clip in usable if clip.subsets[0])
    if len(subsets) > 1:
        yield "Your split: " + ", ".join(f"{count:,} {name}" for name, count in subsets.items())
    if layout.read_clips is read_labelled_clips:
        yield from _describe_labels(listing)
    yield from _section("Unreadable or missing", [f"{n}: {why}" for n, why in problems.items()])
    yield from _section("Without a label", [clip.video for clip in clips if not clip.stratum])
    yield from _section("Duplicates", list(map(_describe_copies, copies)))
    yield from _section("Classes too small to split", list(_small_classes(usable, copies)))
    if catalog.model(model_name).finds_events:
        seconds = sum(each.seconds for each in read.values() if isinstance(each, Facts))
        yield _price_events(seconds, catalog.model(model_name), model_name)
        return
    if len(counts) < 2:
        raise InputError(f"{folder} has fewer than two classes. It should hold {layout.contents}.")
    yield from _price(folder, usable, catalog, model_name, len(usable[0].subsets), settings.fps)


def _describe_labels(listing: Listing) -> Iterator[str]:
    labels, files = read_labels(listing), defaultdict(list)
    for name, kind in labels.files.items():
        files[kind].append(name)
    sources = [
        f"{', '.join(names[:3])}{f' and {len(names) - 3} more' * (len(names) > 3)} ({kind})"
        for kind, names in files.items()
    ]
    yield f"Labels from: {'; '.join(filter(None, [labels.names, *sources]))}. The first rows:"
    for row in labels.rows[:_ROWS_SHOWN]:
        end = "the end" if row.end is None else f"{row.end:g} s"
        time = "" if row.start is None else f"{row.start:g} s to {end}"
        cells = row.video, row.label, time, row.subset, row.group and f"group {row.group}"
        yield "  " + " | ".join(filter(None, cells))
    yield from _section(
        "Skipped, as neither video nor labels",
        [each for each in listing.others if each not in labels.files],
    )


def _verdict(path: Path, fps: float | None) -> Facts | str:
    try:
        return verify(path, fps)
    except UnreadableVideo as error:
        return error.reason


def _problem(clip: Clip, verdict: Facts | str | None) -> str | None:
    if not isinstance(verdict, Facts):
        return verdict or "the file is not there"
    if (clip.start or 0) >= verdict.seconds > 0:
        return f"it starts after the video's end, at {verdict.seconds:.1f} s"
    return None


def _copies(folder: Path, clips: Sequence[Clip]) -> list[list[Clip]]:
    """Sets of clips with the same bytes. Only files of equal size are hashed."""
    by_size, by_footage = defaultdict(set), defaultdict(list)
    for clip in (clip for clip in clips if (folder / clip.video).is_file()):
        by_size[(folder / clip.video).stat().st_size].add(clip.video)
    digests = {
        v: file_digest(folder / v) for each in by_size.values() if len(each) > 1 for v in each
    }
    for clip in clips:
        if clip.video in digests:
            by_footage[clip._replace(sha256=digests[clip.video]).footage].append(clip)
    return [each for each in by_footage.values() if len(each) > 1]


def _describe_copies(copies: Sequence[Clip]) -> str:
    clash = " (under different labels)" * (len({clip.stratum for clip in copies}) > 1)
    return " = ".join(clip.name for clip in copies) + clash


def _small_classes(clips: Sequence[Clip], copies: Sequence[Sequence[Clip]]) -> Iterator[str]:
    repeats = {clip.name for each in copies for clip in each[1:] if clip.stratum == each[0].stratum}
    sources = defaultdict(set)
    for clip in clips:
        if clip.name not in repeats:
            sources[clip.stratum].add(clip.group if clip.has_named_group else clip.name)
    for label, found in sorted(sources.items()):
        if len(found) < _SOURCES_FOR_ALL_SUBSETS:
            lacking = "test or validation" if len(found) == 1 else "validation"
            yield f"{label}: {len(found)} source(s), so it gets no {lacking} clip; 3 are needed"


def _section(title: str, lines: Sequence[str]) -> Iterator[str]:
    yield f"{title}: {len(lines) or 'none'}"
    yield from (f"  {line}" for line in lines[:_MOST_LISTED])
    if len(lines) > _MOST_LISTED:
        yield f"  and {len(lines) - _MOST_LISTED:,} more"


def _price_events(seconds: float, model: Model, model_name: str) -> str:
    from actionmill.runtime.devices import has_fast_bf16  # torch is slow to import

    machine = Machine(usable_cores(), has_fast_bf16("cpu"))
    work = format_duration(seconds * seconds_per_segment(model, machine) / machine.cores)
    return f"Time for {model_name} on this CPU, roughly: {work}, and less where nothing moves."


def _price(
    folder: Path,
    clips: Sequence[Clip],
    catalog: Catalog,
    model_name: str,
    splits: int,
    fps: float | None,
) -> Iterator[str]:
    from actionmill.runtime.devices import select_hardware  # torch is slow to import

    params, model = catalog.params, catalog.model(model_name, folder.absolute().name)
    cores, runs = usable_cores(), len(model.splits or range(splits))
    hardware = select_hardware(params.runtime, model.train.precision, cores)
    machine = Machine(cores, hardware.bf16, gpu=hardware.device.type == "cuda")
    typical = typical_clip(folder, clips, params.frames, fps)
    costs = {"decoding": frame_cache_cost(typical)}
    costs |= {e.stage: e.cache_cost(typical) for e in model.inputs.declared().values() if e.cache}
    if model.is_auto:
        costs["encoding"] = encoding_cost(model, typical, machine)
    needed = len(clips) * sum(cost.disk_bytes for cost in costs.values())
    yield (
        f"Disk for {model_name}: about {format_bytes(needed)}, of "
        f"{format_bytes(shutil.disk_usage('.').free)} free here. DVC may keep a second copy."
    )
    tested = runs * params.index.test_fraction * len(clips)
    workload = Workload(runs * len(clips) - tested, tested)
    seconds = {stage: len(clips) * cost.core_seconds / cores for stage, cost in costs.items()}
    if not model.is_auto:
        seconds |= network_seconds(model, count_gmacs(model), workload, machine)
    stages = ", ".join(f"{stage} {format_duration(each)}" for stage, each in seconds.items())
    yield f"Time for {model_name}, roughly: {format_duration(sum(seconds.values()))} ({stages})."
    yield f"  Estimated for {hardware}."
