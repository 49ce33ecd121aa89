"""HDCA: a 2D ResNet on a super image and a slim 3D ResNet on a clip, tied by contrastive losses."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from actionmill.inputs.kinds import Inputs
    from actionmill.models.hdca.options import Options
    from actionmill.models.network import Network


def __getattr__(name: str) -> type[Options]:
    """Imports `Options` on first use, so that the doctor can build the network without pydantic."""
    if name != "Options":
        raise AttributeError(name)
    from actionmill.models.hdca.options import Options

    return Options


def build(options: Options, inputs: Inputs, classes: int) -> Network:
    from actionmill.models.hdca.network import HDCA

    if not (options.spatial or options.temporal):
        return HDCA(options, classes)
    from actionmill.models.hdca import pretrained  # timm is slow to import

    spatial, temporal = options.spatial, options.temporal
    return HDCA(
        options,
        classes,
        pretrained.PretrainedSpatial(spatial, options, classes) if spatial else None,
        pretrained.PretrainedTemporal(temporal, options, classes) if temporal else None,
    )
