"""Torch modules, scored in batches."""

from collections.abc import Callable
from contextlib import suppress

import polars as pl
import torch
from torch import Tensor

from fairpipe.base.errors import ConfigError, InputError
from fairpipe.data.batches import once_in_batches
from fairpipe.data.imports import users_code
from fairpipe.data.models.config import AnyModel
from fairpipe.data.models.scorer import Differentiable, Scorer, matrix, refuse_non_probabilities
from fairpipe.data.world import World
from fairpipe.statistics.attack import Affine
from fairpipe.statistics.device import Device, choose_device, rows_at_once


class NetworkScorer(Scorer):
    def __init__(self, module: torch.nn.Module, model: AnyModel, world: World) -> None:
        # A wrong guess would put every row on one side of the threshold, which looks fair.
        if model.output == "decisions" or (model.output is None and world.roles.task == "binary"):
            raise ConfigError("set the torch model's output to logits, probabilities or scores")
        self._module = module
        with suppress(NotImplementedError):  # an exported program stays in the mode that it had
            module.eval()
        self.accepts_missing = model.accepts_missing
        self.columns = model.columns
        self.classes = model.classes
        self.output = model.output or "scores"
        tensors = [*module.parameters(), *module.buffers()]
        floats = (tensor.dtype for tensor in tensors if tensor.is_floating_point())
        self._dtype = next(floats, torch.get_default_dtype())
        self._cost = sum(tensor.numel() for tensor in tensors) + len(self.columns)

    def scored(self, world: World, into: str, device: Device) -> pl.LazyFrame:
        features = self.features(world)

        def score(batch: pl.DataFrame) -> pl.DataFrame:
            outputs = self._outputs(matrix(batch.select(features)), device)
            if self.output == "probabilities":
                refuse_non_probabilities(outputs)
            columns = pl.DataFrame(outputs.numpy(), orient="row")
            outcome = self.outcome([pl.col(name) for name in columns.columns], world.roles)
            return batch.with_columns(columns.select(outcome.alias(into)))

        return once_in_batches(world.frame, score)

    def differentiable(self) -> Differentiable:
        module = self._module
        if type(module) is torch.nn.Linear and module.in_features == len(self.columns):
            weight = module.weight.detach()
            bias = weight.new_zeros(len(weight)) if module.bias is None else module.bias.detach()
            model = Affine(weight, bias)
            return Differentiable(lambda _: model, torch.float64, self._cost)
        return Differentiable(self._on, self._dtype, self._cost)

    def _outputs(self, points: Tensor, requested: Device) -> Tensor:
        device = choose_device(requested, len(points) * self._cost)
        forward = self._on(device)
        is_whole = ~points.isnan().any(1) | self.accepts_missing
        # Without a row to score, one of zeros shows how many outputs there are.
        whole = points[is_whole] if is_whole.any() else points.new_zeros(1, points.shape[1])
        with torch.no_grad():
            parts = torch.split(whole.to(device, self._dtype), rows_at_once(device))
            values = torch.cat([forward(part) for part in parts]).to("cpu", torch.float64)
        outputs = values.new_full((len(points), values.shape[1]), torch.nan)
        outputs[is_whole] = values
        return outputs

    def _on(self, device: torch.device) -> Callable[[Tensor], Tensor]:
        self._module.to(device)
        return self._forward

    def _forward(self, points: Tensor) -> Tensor:
        with users_code("the model"):
            outputs = self._module(points)
        if not isinstance(outputs, Tensor):
            raise InputError(f"the model must return a tensor, not a {type(outputs).__name__}")
        if outputs.dim() > 2 or (len(points) > 1 and outputs.shape[:1] != points.shape[:1]):
            raise InputError(
                f"the model returned shape {tuple(outputs.shape)} for {len(points):,} rows; "
                "it must be (rows,) or (rows, outputs)"
            )
        if points.requires_grad and not outputs.requires_grad:
            raise ConfigError("the model's output has no gradient, so it cannot be attacked")
        # A bare squeeze() in the module also removes the rows' axis from a batch of one.
        return outputs.reshape(len(points), -1)
