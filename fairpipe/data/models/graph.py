"""An ONNX graph, behind an estimator's `predict`."""

import os
from functools import cached_property
from typing import Any

import numpy as np

from fairpipe.base.errors import InputError
from fairpipe.data.sources.extras import driver

_TYPES = {"float": "float32", "double": "float64", "string": "object"}


class Graph:
    """It takes one matrix, or one input for each column. Its last output is the model's."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        if len(inputs := self._session.get_inputs()) > 1:
            self.feature_names_in_ = [each.name for each in inputs]
        self.is_classifier = len(self._session.get_outputs()) == 2
        """As converters write one: the labels, then the probabilities."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @cached_property
    def _session(self) -> Any:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        runtime = driver("onnxruntime", "onnx", "an ONNX file")
        return runtime.InferenceSession(self._content, providers=["CPUExecutionProvider"])

    def outputs(self, table: Any) -> tuple[Any, Any]:
        """The labels, if it gives any, and its last output."""
        inputs, feed = self._session.get_inputs(), {}
        for each in inputs:
            kind = each.type.removeprefix("tensor(").removesuffix(")")
            values = np.asarray(table[[each.name]] if len(inputs) > 1 else table)
            values = values.astype(_TYPES.get(kind, kind))
            feed[each.name] = values.ravel() if len(each.shape) == 1 else values
        *labels, last = self._session.run(None, feed)
        if isinstance(last, list):
            last = [[row[key] for key in sorted(row)] for row in last]
        return (labels[0] if self.is_classifier else None), np.asarray(last)

    def predict(self, table: Any, classes: tuple[str, ...] | None = None) -> Any:
        labels, values = self.outputs(table)
        if labels is not None and classes is None and (labels != values.argmax(1)).any():
            raise InputError("the graph's classes are not 0, 1, 2…; name them in `classes`, sorted")
        return values
