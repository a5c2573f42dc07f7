import polars as pl
import pytest
import torch

import fairpipe

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
)


class Recurrent(torch.nn.Module):
    """It rises with both inputs, and refuses on any device what cuDNN would."""

    def __init__(self):
        super().__init__()
        self.cell = torch.nn.RNN(1, 1, num_layers=2, bias=False, batch_first=True, dropout=0.5)
        for weight in self.cell.parameters():
            torch.nn.init.ones_(weight)

    def forward(self, points):
        assert not self.training
        assert not (points.requires_grad and torch.backends.cudnn.enabled)
        return self.cell(points[..., None])[0][:, -1]


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_a_recurrent_model_is_attacked_in_eval_mode(device):
    rows = pl.DataFrame({"a": [0.05, -0.05, 2, -2], "b": [0.05, -0.05, 2, -2], "y": [1, 0, 1, 0]})
    config = {
        "name": "recurrent",
        "columns": {"label": "y", "score": "s"},
        "threshold": 0.5,
        "models": {
            "m": {"load": f"{__name__}:Recurrent", "inputs": ["a", "b"], "output": "logits"}
        },
        "prepare": [{"predict": "m"}],
        "transforms": {"t": [{"attack": {"model": "m", "radius": 0.1}}]},
        "checks": [
            {"name": "before", "formula": "accuracy > 0"},
            {"name": "after", "formula": "after t: accuracy > 0"},
        ],
    }
    assert [each.value for each in fairpipe.check(config, rows, device=device).verdicts] == [1, 0.5]
    assert torch.backends.cudnn.enabled
