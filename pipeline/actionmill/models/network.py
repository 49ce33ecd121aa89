"""What the training loop and the scorer expect of a network."""

from collections.abc import Mapping
from typing import NamedTuple, cast

from torch import Tensor, nn
from torch.nn import functional


class Output(NamedTuple):
    features: Tensor  # (N, width)
    logits: Tensor  # (N, classes)


class Pathway(nn.Module):
    """A classifier of one declared input. `body` ends in a map of `width` channels."""

    def __init__(
        self, *, reads: str, body: nn.Sequential, width: int, classes: int, dropout: float = 0
    ) -> None:
        super().__init__()
        self.reads, self.body, self.width = reads, body, width
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(width, classes)

    def forward(self, x: Tensor) -> Output:
        # Pooled with the channels last, so that the gradient comes back in that faster layout.
        features = self.body(x).movedim(1, -1).flatten(1, -2).mean(1)
        return Output(features, self.classifier(self.dropout(features)))


class Network(nn.Module):
    """Pathways that train together. Each is scored alone, and their probabilities are fused."""

    def __init__(self, **pathways: Pathway) -> None:
        super().__init__()
        self.pathways = cast(Mapping[str, Pathway], nn.ModuleDict(pathways))

    def forward(self, inputs: Mapping[str, Tensor]) -> dict[str, Output]:
        return {name: pathway(inputs[pathway.reads]) for name, pathway in self.pathways.items()}

    def losses(self, outputs: Mapping[str, Output], labels: Tensor) -> dict[str, Tensor]:
        """Named, weighted terms. Training minimises their sum."""
        return {
            name: functional.cross_entropy(output.logits.float(), labels)
            for name, output in outputs.items()
        }
