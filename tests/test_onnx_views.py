"""The preprocessing inside an exported file, against the code that training uses."""

import numpy as np
import onnxruntime
import pytest

from actionmill.inference.export import auto, images
from actionmill.inference.export.graph import FLOAT, Graph
from actionmill.models.encoders import views
from media import drifting_texture, mean_error


def evaluate(build, frames, folder):
    graph = Graph()
    graph.output("result", build(graph.input("frames", FLOAT, ["T", 3, "H", "W"])), None)
    graph.write(folder / "graph.onnx", {})
    given = {"frames": frames.transpose(0, 3, 1, 2).astype(np.float32)}
    return onnxruntime.InferenceSession(folder / "graph.onnx").run(None, given)[0]


@pytest.mark.parametrize("size", [(20, 27), (100, 150)])
def test_resizing_is_opencvs(tmp_path, size):
    frames = np.random.default_rng(0).integers(0, 256, (2, 48, 64, 3), np.uint8)

    def build(given):
        return images.resize(
            given, images.whole(given), given.graph.constant(np.array(size, float)), averaging=True
        )

    found = evaluate(build, frames, tmp_path).transpose(0, 2, 3, 1)
    assert mean_error(views.resize(frames, *size), found) < 0.5


def test_dark_clip_is_brightened_alike(tmp_path):
    frames = drifting_texture(4) // 5
    found = evaluate(auto.brighten, frames, tmp_path).transpose(0, 2, 3, 1)
    assert mean_error(views.brighten(frames), found) < 1 < mean_error(frames, found)


@pytest.mark.parametrize("corner", [(0, 0), (50, 90), None])
def test_same_crop_around_motion(tmp_path, corner):
    frames = np.full((6, 120, 160, 3), 100, np.uint8)
    if corner:
        frames[:, corner[0] :, corner[1] :][:, :40, :30] = drifting_texture(6, (30, 40))
    found = evaluate(lambda x: x.graph.Concat(*auto.box_of_motion(x), axis=0), frames, tmp_path)
    box = views.box_of_motion(frames)
    assert found == pytest.approx([box.top, box.left, box.height, box.width], abs=1)
    assert (box.width == 160) == (corner is None)
