"""A label format is one new file and one line that registers it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import actionmill

READER = '''
"""Label format: a JSON file of labelled segments for each video."""

NAME = "segments"


def claims(file):
    return file.name.endswith(".segments.json")


def read_rows(file):
    content = file.read_json()
    video = file.find_video(content["video"], file.name)
    for label, start, end in content["segments"]:
        yield file.row(file.name, video, label, start, end)
'''
PRINT_CLIPS = """
import json
from actionmill.datasets.manifest import build_manifest
print(json.dumps({clip.name: clip.labels for clip in build_manifest("mine", None).clips}))
"""


def test_new_format_reads_a_dataset(tmp_path):
    package, dataset = tmp_path / "copy/actionmill", tmp_path / "data/raw/mine"
    shutil.copytree(Path(actionmill.__file__).parent, package)
    for video in "monday/hall.mp4", "tuesday/yard.mp4":
        (dataset / video).parent.mkdir(parents=True)
        (dataset / video).write_text(video)
    segments = [["walk", 0.0, 2.5], ["sit", 2.5, 4.0]]
    (dataset / "hall.segments.json").write_text(json.dumps({"video": "HALL", "segments": segments}))

    def read_clips():
        env = os.environ | {"PYTHONPATH": str(package.parent)}
        command = [sys.executable, "-c", PRINT_CLIPS]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=env))

    (package / "datasets/labels/segment_files.py").write_text(READER)
    registry = package / "datasets/labels/formats.py"
    registry.write_text(
        registry.read_text().replace("FORMATS = (\n", 'FORMATS = (\n    "segment_files",\n')
    )
    assert read_clips() == {
        "monday/hall.mp4#t=0.0,2.5": ["walk"],
        "monday/hall.mp4#t=2.5,4.0": ["sit"],
        "tuesday/yard.mp4": None,
    }
