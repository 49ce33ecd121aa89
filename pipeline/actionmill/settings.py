"""The settings that a user's network file imports."""

from actionmill.inputs.kinds import Inputs
from actionmill.models.options import BackboneOptions, NetworkOptions

__all__ = ["BackboneOptions", "Inputs", "NetworkOptions"]
