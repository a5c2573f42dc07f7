"""A 20-step attack through a 64-256-256-1 network, against the same attack in plain torch."""

import polars as pl
import torch
from pydantic import TypeAdapter
from torch import Tensor

from benchmarks.harness import race, report
from fairpipe.data.outcomes import correct
from fairpipe.data.steps import AnyModel, AnyStep, StepContext, apply_steps
from fairpipe.data.world import Roles, World
from fairpipe.statistics.attack import Attacker
from fairpipe.statistics.ball import Ball
from fairpipe.statistics.device import rows_at_once

COLUMNS = [f"x{index}" for index in range(64)]
RADIUS = 0.01
STEPS = 20


def network() -> torch.nn.Module:
    torch.manual_seed(0)
    first, second, last = (torch.nn.Linear(*size) for size in [(64, 256), (256, 256), (256, 1)])
    module = torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU(), last)
    last.bias.data -= module(torch.randn(1000, 64)).median().detach()
    return module.requires_grad_(False)


def plain_attack(module: torch.nn.Module, points: Tensor, away: Tensor) -> Tensor:
    moves = torch.zeros_like(points)
    for _ in range(STEPS):
        moves.requires_grad_()
        [gradient] = torch.autograd.grad((module(points + moves) * away).sum(), moves)
        moves = (moves.detach() + 2.5 * RADIUS / STEPS * gradient.sign()).clamp(-RADIUS, RADIUS)
    return points + moves


def our_attack(module: torch.nn.Module, points: Tensor, away: Tensor) -> Tensor:
    size = rows_at_once(points.device)
    return torch.cat(
        [
            Attacker(module, Ball(part, RADIUS), steps=STEPS, dtype=part.dtype).push(aim).points
            for part, aim in zip(points.split(size), away.split(size), strict=True)
        ]
    )


def accuracy_after_step(table: pl.DataFrame, model: dict, device: str, **options: object) -> float:
    step = TypeAdapter(AnyStep).validate_python(
        {"attack": {"model": "m", "radius": RADIUS, "steps": STEPS, **options}}
    )
    context = StepContext(models={"m": AnyModel.model_validate(model)}, device=device)
    world = apply_steps(World(table.lazy(), Roles(label="y", threshold=0.5)), [step], context)
    return world.frame.select(correct(world).mean()).collect().item()


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    rows = 1_000_000 if device == "cuda" else 10_000
    module = network().to(device)
    points = torch.randn(rows, 64).to(device)
    labels = module(points) >= 0
    away = 1 - 2 * labels.float()
    table = pl.DataFrame(points.cpu().numpy(), COLUMNS).with_columns(y=labels[:, 0].cpu().numpy())
    model = {"load": "benchmarks.attack:network", "inputs": COLUMNS, "output": "logits"}

    def accuracy(attack) -> float:
        return float(((module(attack(module, points, away)) >= 0) == labels).float().mean())

    runners = (
        lambda: accuracy(plain_attack),
        lambda: accuracy(our_attack),
        lambda: accuracy_after_step(table, model, device),
    )
    theirs, ours, by_step = (runner() for runner in runners)
    assert ours <= theirs + 0.001, (theirs, ours)
    assert abs(ours - by_step) <= 0.001, (ours, by_step)
    if device == "cuda":
        on_cpu, on_cuda = (accuracy_after_step(table[:50_000], model, d) for d in ("cpu", "cuda"))
        assert abs(on_cpu - on_cuda) <= 0.001, (on_cpu, on_cuda)

    plain, search, whole = race(*runners, rounds=3)
    size = f"{rows:,} rows on {device}"
    detail = f"accuracy {ours:.4f} after it; plain torch leaves {theirs:.4f} in {plain:.2f} s"
    target = 0.3 if device == "cuda" else None
    report(f"20-step attack, {size}", search, at_most=target, unit=" s", detail=detail)
    report(f"The same against plain torch, {size}", search / plain)
    report(f"The whole attack step, from table to verdict, {size}", whole, unit=" s")

    linear = {"coefficients": dict(zip(COLUMNS, torch.randn(64).tolist(), strict=True))}
    large = table.sample(1_000_000, with_replacement=True, seed=0)
    for norm in ("linf", "l2"):
        [certificate] = race(
            lambda norm=norm: accuracy_after_step(large, linear, device, norm=norm, bounds=[-2, 2]),
            rounds=1,
        )
        report(f"Exact worst world, {norm} with bounds, 1,000,000 × 64", certificate, unit=" s")


if __name__ == "__main__":
    main()
