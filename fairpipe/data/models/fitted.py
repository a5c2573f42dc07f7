"""A fitted model that was handed over, or read from a file or a registry."""

import copy
import hashlib
import io
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairpipe.base.errors import InputError
from fairpipe.base.wording import some
from fairpipe.data.imports import importing_from, users_code
from fairpipe.data.models import registry
from fairpipe.data.models.graph import Graph
from fairpipe.data.sources.extras import driver

# scikit-learn's own trees, which skops does not trust by itself.
_TREES = (
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
)


class Fitted:
    """No dataclass, so that Prefect does not search through the model."""

    def __init__(self, model: Any, sha256: str | None, version: registry.Version | None = None):
        self.model, self.sha256, self.version = model, sha256, version

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Fitted) and self.sha256 == other.sha256)

    def __hash__(self) -> int:
        return hash(self.sha256)

    @classmethod
    def in_memory(cls, model: Any) -> "Fitted":
        if "torch" in sys.modules:
            torch = sys.modules["torch"]
            if isinstance(model, torch.export.ExportedProgram):
                model = model.module()
            if isinstance(model, torch.nn.Module):
                # Scoring changes a module's mode and device, and its owner may go on training.
                with users_code("copying the model"):
                    return cls(copy.deepcopy(model), _digest_of_module(model))
        if not hasattr(model, "predict"):
            raise InputError(
                f"a {type(model).__name__} is no model; give a fitted estimator, a torch module, "
                "or the path of a model's file"
            )
        with suppress(pickle.PicklingError, AttributeError, TypeError):
            return cls(model, hashlib.sha256(pickle.dumps(model)).hexdigest())
        return cls(model, None)

    @classmethod
    def at(cls, place: str, folder: Path, trusted: Sequence[str] = ()) -> "Fitted":
        if place.startswith(registry.SCHEME):
            with importing_from(folder):
                return cls(*registry.load(place))
        path = folder / Path(place).expanduser()
        if path.suffix not in _READERS:
            raise InputError(
                f"{path} is not a model's file by its ending; save the model as one of "
                f"{some([*_READERS])} (the last by torch.export.save)"
            )
        try:
            # Read once, so that the hash is of the very bytes that were loaded.
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        with importing_from(folder), users_code(f"loading {path}"):
            model = _READERS[path.suffix](content, trusted)
        return cls(model, hashlib.sha256(content).hexdigest())


def _unpickled(content: bytes, _: Sequence[str]) -> Any:
    return driver("joblib", "models", "a pickled model").load(io.BytesIO(content))


def _from_skops(content: bytes, trusted: Sequence[str]) -> Any:
    skops, known = driver("skops.io", "models", "a skops file"), [*_TREES, *trusted]
    if unknown := sorted(set(skops.get_untrusted_types(data=content)).difference(known)):
        raise InputError(
            f"the file holds the types {some(unknown)}, whose code would run; if you trust them, "
            "list them under the model's `trusted`"
        )
    return skops.loads(content, trusted=known)


def _exported(content: bytes, _: Sequence[str]) -> Any:
    import torch

    return torch.export.load(io.BytesIO(content)).module()


_READERS: dict[str, Callable[[bytes, Sequence[str]], Any]] = {
    **dict.fromkeys((".joblib", ".pkl", ".pickle"), _unpickled),
    ".skops": _from_skops,
    ".onnx": lambda content, _: Graph(content),
    ".pt2": _exported,
}


def _digest_of_module(module: Any) -> str:
    """A module's pickle holds addresses in memory, and so differs for equal weights."""
    torch, digest = sys.modules["torch"], hashlib.sha256(repr(module).encode())
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        values = tensor.detach().cpu().contiguous().reshape(-1)
        digest.update(name.encode() + values.view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
