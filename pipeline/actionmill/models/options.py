"""The base classes of a network's options."""

from actionmill.config.settings import Settings


class BackboneOptions(Settings):
    name: str  # of a timm model
    pretrained: bool = True
    weights: str | None = None  # a local file in place of the download


class NetworkOptions(Settings):
    """The base of each network file's `Options`."""

    def backbones(self) -> dict[str, BackboneOptions]:
        return {key: value for key, value in self if isinstance(value, BackboneOptions)}

    def files(self) -> list[str]:
        """Local files whose content decides the result."""
        return [each.weights for each in self.backbones().values() if each.weights]
