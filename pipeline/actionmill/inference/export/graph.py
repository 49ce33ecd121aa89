"""Builds an ONNX graph from single operators and from torch modules."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir
import torch
from numpy.typing import NDArray
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from actionmill.errors import InputError, first_line

FLOAT, INT64, UINT8 = TensorProto.FLOAT, TensorProto.INT64, TensorProto.UINT8

_OPSET, _IR_VERSION = 20, 10
_LARGEST_FILE_BYTES = 2**31 - 2**25  # protobuf's limit, less room for the nodes


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. Arithmetic on it adds nodes, and plain numbers are float32."""

    graph: "Graph"
    name: str

    def __add__(self, other: "Value | float | NDArray[Any]") -> "Value":
        return self._with("Add", other)

    def __sub__(self, other: "Value | float | NDArray[Any]") -> "Value":
        return self._with("Sub", other)

    def __mul__(self, other: "Value | float | NDArray[Any]") -> "Value":
        return self._with("Mul", other)

    def __truediv__(self, other: "Value | float | NDArray[Any]") -> "Value":
        return self._with("Div", other)

    def __matmul__(self, other: "Value | NDArray[Any]") -> "Value":
        return self._with("MatMul", other)

    def _with(self, operator: str, other: "Value | float | NDArray[Any]") -> "Value":
        operand = other if isinstance(other, Value) else np.asarray(other, np.float32)
        return self.graph.node(operator, self, operand)


@dataclass
class Graph:
    """`graph.Relu(x)` adds that operator. Integers become int64, and floats float32."""

    weights: dict[str, NDArray[Any]] = field(default_factory=dict)
    _nodes: list[NodeProto] = field(default_factory=list)
    _inputs: list[ValueInfoProto] = field(default_factory=list)
    _outputs: list[ValueInfoProto] = field(default_factory=list)
    _numbers: "count[int]" = field(default_factory=count)

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        return partial(self.node, operator)

    def node(self, operator: str, *inputs: object, **attributes: Any) -> Value:
        return self.nodes(operator, 1, *inputs, **attributes)[0]

    def nodes(self, operator: str, outputs: int, *inputs: object, **attributes: Any) -> list[Value]:
        """For an operator with several outputs."""
        names = [(e if isinstance(e, Value) else self.constant(e)).name for e in inputs]
        made = [self._new_value() for _ in range(outputs)]
        self._nodes.append(helper.make_node(operator, names, [e.name for e in made], **attributes))
        return made

    def constant(self, content: object) -> Value:
        value, array = self._new_value(), np.asarray(content)
        self.weights[value.name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return value

    def input(self, name: str, kind: int, shape: Sequence[int | str]) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return Value(self, name)

    def output(self, name: str, value: Value, shape: Sequence[int] | None) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, FLOAT, shape))

    def for_each(
        self,
        items: Value,
        kind: int,
        body: Callable[[Value], Sequence[Value]],
        result_kind: int = FLOAT,
    ) -> list[Value]:
        """Stacks what `body` makes of each item. Only one item's activations are in memory."""
        outer, self._nodes, item = self._nodes, [], self._new_value()
        results = [self.Identity(each) for each in body(item)]
        inner = helper.make_graph(
            self._nodes,
            item.name,
            [helper.make_tensor_value_info(item.name, kind, None)],
            [helper.make_tensor_value_info(each.name, result_kind, None) for each in results],
        )
        self._nodes = outer
        return self.nodes("Scan", len(results), items, body=inner, num_scan_inputs=1)

    def call(
        self,
        module: torch.nn.Module,
        inputs: Sequence[Value],
        examples: Sequence[torch.Tensor],
        dynamic_shapes: object = None,
    ) -> list[Value]:
        """Adds a torch module, whose weights are shared and not copied."""
        exported, prefix = _export(module, examples, dynamic_shapes), f"{self._new_value().name}/"
        weights = list(exported.initializers.values())
        exported.initializers.clear()
        nodes = list(onnx_ir.traversal.RecursiveGraphIterator(exported))
        for value in [*weights, *(each for node in nodes for each in node.outputs)]:
            value.name = f"{prefix}{value.name}"
        for value, given in zip(exported.inputs, inputs, strict=True):
            value.name = given.name
        for node in nodes:
            node.name = f"{prefix}{node.name}"
            node.metadata_props.clear()  # they hold the paths of this machine's source files
        self.weights |= {
            str(each.name): each.const_value.numpy()
            for each in weights
            if each.const_value is not None
        }
        self._nodes += map(_serialised, exported)
        return [Value(self, str(each.name)) for each in exported.outputs]

    def store_kernels_as_int8(self) -> None:
        """Makes the file smaller. A runtime turns them back into floats as it loads it."""
        for name, kernel in list(self.weights.items()):
            if kernel.dtype == np.float32 and kernel.ndim > 3 and kernel.size > 2**12:
                scales = (
                    np.abs(kernel).max(tuple(range(1, kernel.ndim)), keepdims=True) / 127 + 1e-20
                )
                del self.weights[name]
                integers = self.constant(np.rint(kernel / scales).astype(np.int8))
                floats = self._new_value().name
                self._nodes[:0] = [
                    helper.make_node("Cast", [integers.name], [floats], to=FLOAT),
                    helper.make_node("Mul", [floats, self.constant(scales).name], [name]),
                ]

    def write(self, path: Path, metadata: Mapping[str, str]) -> None:
        if sum(each.nbytes for each in self.weights.values()) > _LARGEST_FILE_BYTES:
            raise InputError("This model is over the 2 GB that an ONNX file holds. Give --int8.")
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self._nodes, "actionmill", self._inputs, self._outputs)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        helper.set_model_props(model, dict(metadata))
        with path.open("wb") as file:
            file.write(model.SerializeToString())
            # Protobuf merges messages that follow each other, so one tensor at a time is copied.
            for name, array in self.weights.items():
                part = GraphProto(initializer=[numpy_helper.from_array(array, name)])
                file.write(ModelProto(graph=part).SerializeToString())

    def _new_value(self) -> Value:
        return Value(self, f"v{next(self._numbers)}")


def _serialised(node: onnx_ir.Node) -> NodeProto:
    proto = onnx_ir.serde.serialize_node(node)
    like = node.inputs[1] if node.op_type == "CastLike" else None
    # ONNX Runtime warns of each CastLike among constants.
    if like is not None and (constant := onnx_ir.convenience.get_const_tensor(like)) is not None:
        return helper.make_node("Cast", proto.input[:1], proto.output, to=int(constant.dtype))
    return proto


def _export(
    module: torch.nn.Module, examples: Sequence[torch.Tensor], dynamic_shapes: Any
) -> onnx_ir.Graph:
    for library in "torch.onnx", "onnxscript", "onnx_ir":
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):  # of the exporter's own internals
            program = torch.onnx.export(
                module.eval(),
                tuple(examples),
                dynamic_shapes=dynamic_shapes,
                opset_version=_OPSET,
                optimize=False,  # runtimes do that as they load it, in a fraction of the time
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        raise InputError(
            f"torch cannot write this network as ONNX: {first_line(cause)}. In a network of your "
            "own, let no branch depend on a tensor's values."
        ) from error
    assert program
    return program.model.graph
