"""A saved Neocognitron as batched PyTorch convolutions."""

from typing import Any

import torch
import torch.nn.functional as nn
from common import Case
from torch import Tensor

EPSILON = 1e-12


def squared_radii(radius: float, on_grid: bool) -> Tensor:
    side = 2 * int(radius) + 1 if on_grid else 2 * int(radius + 0.5)
    offsets = torch.arange(side, dtype=torch.float64) - (side - 1) / 2
    return offsets[:, None] ** 2 + offsets**2


def disc(radius: float, rim: float, on_grid: bool = True) -> Tensor:
    squares = squared_radii(radius, on_grid)
    return torch.where(squares <= radius**2, rim ** (squares / radius**2), 0)


class Neocognitron:
    def __init__(self, case: Case, layout: torch.memory_format) -> None:
        self.config, self.device, self.layout = case.config, case.device, layout
        stages = self.config["stages"]
        self.weights = [self.tensor(case.tensors[f"s.{index}.weight"]).requires_grad_() for index in range(len(stages))]
        self.gains = [self.tensor(case.tensors[f"s.{index}.gain"]) for index in range(len(stages))]
        self.discs = [self.tensor(disc(stage["radius"], self.config["rim"])) for stage in stages]
        self.tap_indices = [c.flatten().nonzero()[:, 0] for c in self.discs]

        centre, surround = self.config["contrast_radii"]
        squares = squared_radii(surround, True)
        taps = (0.05 ** (squares / centre**2) / centre**2 - 0.05 ** (squares / surround**2) / surround**2) * (
            squares <= surround**2
        )
        self.contrast = self.tensor(taps.relu() / taps.relu().sum() - (-taps).relu() / (-taps).relu().sum())

        side, self.blurs = int(self.config["input"].split("x")[0]), []
        for blur, planes in [(self.config["thinning"], 2)] + [
            (stage["c_layer"], stage["planes"]) for stage in stages[:-1]
        ]:
            stride, cells = blur["stride"], -(-side // blur["stride"]) + blur["margin"]
            mask = disc(blur["radius"], self.config["rim"], (side - 1 + (cells - 1) * stride) % 2 == 0)
            padding = ((cells - 1) * stride + len(mask) - side) // 2
            self.blurs.append((self.tensor(mask / mask.sum()).repeat(planes, 1, 1, 1), stride, padding))
            side = cells
        labels = torch.tensor(self.config["labels"])
        self.others = self.tensor(2.0 * (labels != torch.arange(self.config["classes"])[:, None]))

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device).clone()

    def masks(self) -> list[tuple[Tensor, Tensor]]:
        """The paper's a and b for each stage."""
        masks = []
        for weight, gain, c, inside in zip(self.weights, self.gains, self.discs, self.tap_indices, strict=True):
            taps = weight * c.flatten()[inside, None].sqrt() * gain[:, None, None]
            a = weight.new_zeros(len(weight), c.numel(), weight.shape[2]).index_copy(1, inside, taps)
            b = gain * (weight.square().sum((1, 2)) + EPSILON).sqrt()
            masks.append(
                (a.unflatten(1, c.shape).permute(0, 3, 1, 2).contiguous(memory_format=self.layout), b[:, None, None])
            )
        return masks

    def blur(self, x: Tensor, index: int) -> Tensor:
        mask, stride, padding = self.blurs[index]
        return nn.conv2d(x, mask, None, stride, padding, groups=len(mask))

    def outputs(self, images: Tensor, masks: list[tuple[Tensor, Tensor]]) -> Tensor:
        x = nn.conv2d(nn.pad(images[:, None], [len(self.contrast) // 2] * 4, "replicate"), self.contrast[None, None])
        u = self.blur(nn.threshold(torch.cat([x, -x], 1), 1e-4, 0).contiguous(memory_format=self.layout), 0)
        for index, ((a, b), c, stage) in enumerate(zip(masks, self.discs, self.config["stages"], strict=True)):
            v = (nn.conv2d(u.square().sum(1, keepdim=True), c[None, None], padding=len(c) // 2) + EPSILON).sqrt()
            excitation = nn.conv2d(u, a, padding=len(c) // 2)
            if stage["c_layer"] is None:
                u = (excitation / (b * v)).amax((2, 3))
            else:
                theta = stage["recognise_threshold"]
                inhibition = (theta * b) * v
                x = self.blur((excitation - inhibition).relu() / (1 + inhibition), index + 1)
                u = x / (self.config["alpha"] * (1 - theta) / theta + x)
        return (u[:, None] - self.others).amax(2)
