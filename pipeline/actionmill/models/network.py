"""What the training loop and the scorer expect of a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple, cast

from torch import Tensor, nn
from torch.nn import functional


class Output(NamedTuple):
    features: Tensor  # (N, width)
    logits: Tensor  # (N, classes)


class Pretrained(nn.Module, ABC):
    """A part of a network that training starts from weights made elsewhere."""

    @abstractmethod
    def load_pretrained(self) -> None: ...


class Pathway(nn.Module):
    """A classifier of the declared inputs that it `reads`.

    `body` ends in `width` channels.
    A `frozen` pathway keeps its body's weights, and its classifier is fitted without the loop.
    """

    def __init__(
        self,
        *,
        reads: str | tuple[str, ...],
        body: nn.Sequential,
        width: int,
        classes: int,
        dropout: float = 0,
        frozen: bool = False,
    ) -> None:
        super().__init__()
        self.reads = (reads,) if isinstance(reads, str) else reads
        self.body, self.width, self.frozen = body, width, frozen
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(width, classes)
        self.requires_grad_(not frozen)

    def features(self, *inputs: Tensor) -> Tensor:
        feature_map = self.body(*inputs)
        # Pooled with the channels last, so that the gradient comes back in that faster layout.
        return feature_map.movedim(1, -1).reshape(feature_map.shape[0], -1, self.width).mean(1)

    def blocks(self) -> list[nn.Module]:
        """The units that are compiled or recomputed."""
        return list(self.body)

    def explained_layers(self) -> list[nn.Module]:
        """Grad-CAM uses the last of these to run that keeps places apart and sways the answer.

        They are the body's blocks and its norms, so never the insides of an attention layer.
        """
        modules = list(self.body.modules())
        lists = [each for each in modules if isinstance(each, nn.Sequential | nn.ModuleList)]
        norms = [each for each in modules if isinstance(each, nn.BatchNorm2d | nn.BatchNorm3d)]
        return [*norms, *(block for each in lists for block in each.children())]

    def classify(self, features: Tensor) -> Tensor:
        return self.classifier(self.dropout(features))

    def forward(self, *inputs: Tensor) -> Output:
        features = self.features(*inputs)
        return Output(features, self.classify(features))


class Network(nn.Module):
    """Pathways that train together. Each is scored alone, and their probabilities are fused."""

    label_smoothing = 0.0
    # True promises that every training step runs the same operations, whatever the data, and
    # reads no tensor's value in Python. A GPU then replays the step as one CUDA graph.
    is_static = False

    def __init__(self, **pathways: Pathway) -> None:
        super().__init__()
        self.pathways = cast(Mapping[str, Pathway], nn.ModuleDict(pathways))

    def pathways_where(self, *, frozen: bool) -> dict[str, Pathway]:
        return {name: each for name, each in self.pathways.items() if each.frozen == frozen}

    def trained_blocks(self) -> list[nn.Module]:
        trained = self.pathways_where(frozen=False).values()
        return [block for pathway in trained for block in pathway.blocks()]

    def forward(self, inputs: Mapping[str, Tensor]) -> dict[str, Output]:
        """The outputs of the pathways that the loop trains."""
        return {
            name: pathway(*(inputs[each] for each in pathway.reads))
            for name, pathway in self.pathways_where(frozen=False).items()
        }

    def losses(self, outputs: Mapping[str, Output], labels: Tensor) -> dict[str, Tensor]:
        """Named, weighted terms. Training minimises their sum."""
        return {
            name: functional.cross_entropy(
                output.logits.float(), labels, label_smoothing=self.label_smoothing
            )
            for name, output in outputs.items()
        }

    def frozen_after_warmup(self) -> list[nn.Module]:
        """The parts that learn during the warm-up only."""
        return []

    def initialise(self) -> None:
        """Loads pretrained weights. Only training calls it: a saved model needs no download."""
        for module in self.modules():
            if isinstance(module, Pretrained):
                module.load_pretrained()

    def stream_weights(self) -> dict[str, float]:
        """The weights that the network has learned for its streams, if it has such."""
        return {}
