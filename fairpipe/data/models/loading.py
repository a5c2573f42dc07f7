"""From a model's entry in the config to something that scores."""

from pathlib import Path

import torch

from fairpipe.data.imports import importing_from, load_object, users_code
from fairpipe.data.models.config import AnyModel
from fairpipe.data.models.estimator import EstimatorScorer
from fairpipe.data.models.linear import LinearScorer
from fairpipe.data.models.network import NetworkScorer
from fairpipe.data.models.scorer import Scorer
from fairpipe.data.world import World


def load_scorer(model: AnyModel, world: World, folder: Path) -> Scorer:
    if model.forms:
        return LinearScorer(model, world)
    loaded = model.fitted.model if model.fitted else _imported(str(model.load), folder)
    if isinstance(loaded, torch.nn.Module):
        return NetworkScorer(loaded, model, world)
    return EstimatorScorer(loaded, model, world)


def _imported(reference: str, folder: Path) -> object:
    loaded = load_object(reference, folder)
    is_model = isinstance(loaded, torch.nn.Module) or hasattr(loaded, "predict")
    if callable(loaded) and (isinstance(loaded, type) or not is_model):
        with importing_from(folder), users_code(reference):
            return loaded()
    return loaded
