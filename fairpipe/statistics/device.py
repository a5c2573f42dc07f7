"""Where torch work runs."""

from typing import Literal

import torch

from fairpipe.base.errors import ConfigError

Device = Literal["auto", "cpu", "cuda"]

# Starting CUDA takes about a second, in which a few cores do this many multiply-adds.
_WORTH_STARTING_CUDA = 2 * 10**10
_WORTH_COPYING = 10**8


def choose_device(requested: Device, work: int) -> torch.device:
    """The device for about `work` multiply-adds; `auto` takes CUDA only where it gains."""
    if requested == "cuda" and not torch.cuda.is_available():
        raise ConfigError(
            "device 'cuda' was asked for, but torch finds no CUDA device; use 'auto' or 'cpu'"
        )
    if requested != "auto":
        return torch.device(requested)
    is_started = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    is_large = work >= (_WORTH_COPYING if is_started else _WORTH_STARTING_CUDA)
    return torch.device("cuda" if is_large and torch.cuda.is_available() else "cpu")


def rows_at_once(device: torch.device) -> int:
    """How many rows to pass through a network: on a CPU, few enough to stay in its cache."""
    return 2**12 if device.type == "cpu" else 2**17
