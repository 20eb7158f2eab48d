"""PyraNet and the Neocognitron in PyTorch."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as nn
from augmentation import sample_shifts
from common import Array, Case, Forms, Work, flat, report
from default_network import DEFAULT_NETWORK_FORMS, create_default_network, get_check_batch
from neocognitron_torch import Neocognitron
from pyranet_forms import FORMS, error, network
from torch import Tensor
from torch_steps import create_prediction, create_shifted_loss, create_steps, record_graph

Loss = Callable[[Tensor, Tensor], Tensor]


def pool(x: Tensor, field: int, gap: int) -> Tensor:
    return nn.avg_pool2d(x, field, gap, divisor_override=1)


def finished(work: Work, device: str) -> Work:
    """Waits for a GPU, which otherwise only queues the work."""
    return work if device == "cpu" else lambda: (work(), torch.accelerator.synchronize())


def adam_epoch(
    loss: Loss, optimizer: Any, data: tuple[Tensor, Tensor], batch: int, moved: tuple[int, float], after_step: Work
) -> Work:
    (x, targets), (reach, share) = data, moved
    windows = nn.pad(x, [reach] * 4, "replicate").unfold(1, x.shape[1], 1).unfold(2, x.shape[2], 1)
    order, moves = (
        torch.as_tensor(array, device=x.device).split(batch) for array in sample_shifts(len(x), reach, share)
    )

    def epoch() -> None:
        for indices, offsets in zip(order, moves, strict=True):
            optimizer.zero_grad()
            loss(windows[indices, offsets[:, 0], offsets[:, 1]], targets[indices]).backward()
            optimizer.step()
            after_step()

    return epoch


def gradient(loss: Loss, parameters: Sequence[Tensor], x: Tensor, targets: Tensor) -> list[Tensor]:
    value = loss(x, targets)
    return [value.detach(), *torch.autograd.grad(value, parameters)]


def variants(name: str) -> list[tuple[str, Callable[[Any], Any]]]:
    """Eager, and also `torch.compile` if PEERS_COMPILE is set: it takes a C++ compiler and some seconds a form."""
    compiled = [(f"{name}, compiled", partial(torch.compile, dynamic=False))] if os.environ.get("PEERS_COMPILE") else []
    return [(name, lambda function: function), *compiled]


def pyranet(case: Case, x: Tensor, labels: Array) -> Forms:
    def convert(array: Array) -> Tensor:
        return torch.tensor(array, device=case.device)

    targets = convert(case.targets(labels))

    def in_form(form: str, prepare: Callable[[Loss], Loss]) -> tuple[Work, Array]:
        parameters = [convert(tensor).requires_grad_() for tensor in case.pyranet_parameters()]
        forward = network(case, form, torch, convert, nn, pool)

        def compute_loss(images: Tensor, batch_targets: Tensor) -> Any:
            return error(case, forward(parameters, images), batch_targets, nn)

        loss = compute_loss if case.work == "step" else prepare(compute_loss)
        check = flat(*(tensor.cpu() for tensor in gradient(loss, parameters, x, targets)))
        if case.work == "step":
            batch_loss = create_shifted_loss(case, forward, parameters, x, targets)
            return create_steps(case, batch_loss, prepare, parameters, len(x)), check
        if case.work == "adam":
            optimizer = torch.optim.AdamW(parameters, 0.01, weight_decay=0.05, fused=True)
            return adam_epoch(loss, optimizer, (x, targets), 128, (1, 0.5), lambda: None), check
        return record_graph(lambda: gradient(loss, parameters, x, targets), case.device), check

    return {name: in_form(form, prepare) for form in FORMS for name, prepare in variants(f"PyTorch, {form}")}


def create_default_forms(case: Case, images: Tensor, labels: Array) -> Forms:
    """For the default network, which reads the byte `images`."""
    convert = partial(torch.tensor, device=case.device)
    targets = convert(case.targets(labels))

    def in_form(form: str, prepare: Callable[[Any], Any]) -> tuple[Work, Array]:
        model = create_default_network(case, form, torch, convert, nn, pool)
        initial = [convert(tensor).requires_grad_() for tensor in case.pyranet_parameters()]
        arranged = model.arrange_parameters(initial)

        def compute_check_loss(indices: Tensor, warps: Tensor) -> Any:
            return model.compute_loss(arranged, images, targets, indices, warps, lambda values: values)

        check = flat(
            *(tensor.cpu() for tensor in gradient(compute_check_loss, initial, *map(convert, get_check_batch(case))))
        )
        parameters = [tensor.detach().contiguous().requires_grad_() for tensor in arranged]
        batch_loss = partial(model.compute_loss, parameters, images, targets)
        return create_steps(case, batch_loss, prepare, parameters, len(images)), check

    return {
        name: in_form(form, prepare) for form in DEFAULT_NETWORK_FORMS for name, prepare in variants(f"PyTorch, {form}")
    }


def neocognitron(case: Case, x: Tensor, labels: Array) -> Forms:
    def in_layout(layout: torch.memory_format, prepare: Callable[[Any], Any]) -> tuple[Work, Array]:
        model = Neocognitron(case, layout)
        forward = prepare(model.outputs)
        if case.work == "predict":
            with torch.no_grad():
                masks = model.masks()
            if case.device != "cpu":
                outputs = flat(model.outputs(x[:16], masks).cpu())
                return create_prediction(case, lambda images: forward(images, masks)), outputs
            predict = torch.inference_mode()(lambda: torch.cat([forward(batch, masks) for batch in x.split(20)]))
            return predict, flat(predict()[:16].cpu())

        def loss(images: Tensor, targets: Tensor) -> Tensor:
            return nn.cross_entropy(case.config["logit_scale"] * forward(images, model.masks()), targets)

        targets = torch.tensor(labels, device=case.device)
        value, *slopes = (tensor.cpu() for tensor in gradient(loss, model.weights, x, targets))
        check = flat(value, *(part for slope in slopes for part in (slope, torch.zeros(len(slope)))))
        groups = [{"params": [weight], "lr": 0.1 / weight[0].numel() ** 0.5} for weight in model.weights]
        clip = torch.no_grad()(lambda: [weight.clamp_(min=0) for weight in model.weights])
        optimizer = torch.optim.Adam(groups, fused=True, capturable=case.device != "cpu")
        return record_graph(adam_epoch(loss, optimizer, (x, targets), 16, (4, 1.0), clip), case.device), check

    layouts = {"channels last": torch.channels_last, "channels first": torch.contiguous_format}
    return {
        name: in_layout(layout, prepare)
        for key, layout in layouts.items()
        for name, prepare in variants(f"PyTorch, {key}")
    }


def forms(case: Case) -> Forms:
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    images, labels = case.arrays() if case.input_planes else case.inputs()
    build_pyranet = create_default_forms if case.input_planes else pyranet
    build = build_pyranet if "pyranet" in case.metadata["architecture"] else neocognitron
    built = build(case, torch.tensor(images, device=case.device), labels)
    return {name: (finished(work, case.device), check) for name, (work, check) in built.items()}


if __name__ == "__main__":
    report(forms)
