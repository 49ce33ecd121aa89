"""The five public datasets in miniature, and the shipped models reduced to match."""

import numpy as np

from media import drifting_texture, encode_quickly

LABELS = ["Rise", "Fall"]
SOURCES = 10

_TRAIN = {"epochs": 12, "lr": 0.01, "batch_size": 4, "optimizer": "adamw", "precision": "fp32"}
_ONE_BATCH = {"batch_size": 10, "clips_per_class": 5, "micro_batch": None, "warmup_rate": None}
_FLOW_ALONE = _TRAIN | _ONE_BATCH | {"epochs": 40, "keep": "last", "patience": None}
_BACKBONE = {"name": "test_resnet", "pretrained": False}
REDUCED = {
    "hdca": {
        "inputs": {"super_image": {"size": 16}, "clip": {"size": 16, "seconds": 0.3}},
        "options": {"spatial_width": 4, "temporal_width": 2, "blocks": [1], "dropout": 0},
        "train": _TRAIN,
        "test": {"clips": 2, "crops": 2},
    },
    "hdca-pretrained": {
        "options": {"spatial": _BACKBONE, "temporal": None},
        "inputs": {"clip": {"differences": False}},
        "train": _TRAIN,
        "fusion": "average",
    },
    "htb-resnest": {
        "inputs": {"clip": {"size": 16, "frames": 4, "seconds": 0.2}},
        "options": {"width": 4, "blocks": [1], "hidden": 16, "dropout": 0},
        "train": _TRAIN | {"lr_batch": None, "epochs": 32, "warmup": 0.5, **_ONE_BATCH},
        "test": {"clips": 1, "enlarge": 1},  # at 16 pixels, 18 is another input
    },
    "dualstream": {
        "inputs": {"stills": {"size": 16}, "flow": {"size": 34, "frames": 2}},
        "options": {"rgb": _BACKBONE, "flow": _BACKBONE},
        "train": _TRAIN | {"epochs": 5},
    },
    "dualstream-flow": {"train": _FLOW_ALONE, "per_dataset": {"ucf50": {"train": _FLOW_ALONE}}},
}


def lay_out(raw):
    """Classes differ in colour and in motion, so that any stream can learn them."""
    lists = {}
    for number, label in enumerate(LABELS):
        for source in range(SOURCES):
            frames = drifting_texture(8, (24, 32), source).swapaxes(1, 2) // 2
            frames[..., number] += 100
            frames = np.ascontiguousarray(frames[:: 1 if number else -1])
            name, youtube_id = f"v_{label}_g{source:02}_c01.avi", f"{label}{source:07}"
            tested = source < 3
            for path in (
                f"hmdb51/{label}/film{source}_{label}_f_0.avi",
                f"ucf101/UCF-101/{label}/{name}",
                f"ucf11/UCF11_updated_mpg/{label}/v_x_{source:02}/v_x_{source:02}_01.mpg",
                f"ucf50/UCF50/{label}/{name}",
                f"kinetics400/{youtube_id}_000000_000010.mp4",
            ):
                encode_quickly(raw / path, frames)
            for path, line in {
                f"hmdb51/{label}_test_split1.txt": f"film{source}_{label}_f_0.avi {1 + tested}",
                f"ucf101/{'test' if tested else 'train'}list01.txt": f"{label}/{name}",
                f"kinetics400/{'val' if tested else 'train'}.csv": f"{label},{youtube_id}",
            }.items():
                lists.setdefault(path, ["label,youtube_id"] * path.endswith("csv")).append(line)
    for path, lines in lists.items():
        (raw / path).write_text("\n".join(lines))
