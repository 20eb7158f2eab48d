"""PyTorch's training steps and prediction. On a GPU, work is recorded as a CUDA graph, with no Python in it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as nn
from augmentation import sample_batches
from common import MAX_SHIFT, Case, Work
from pyranet_forms import error
from torch import Tensor

# Takes a batch's image indices, its shifts or warps, and a dropout function.
BatchLoss = Callable[[Tensor, Tensor, Callable[[Tensor], Tensor]], Tensor]


@contextmanager
def allow_tensor_cores() -> Iterator[None]:
    """Timed work may round to TF32, as JAX's does. The checks against our numbers run outside this."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    yield
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False


def record_graph(work: Work, device: str) -> Work:
    """The replay of `work` on a CUDA device, and otherwise `work` itself."""
    if not device.startswith("cuda"):
        return work
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with allow_tensor_cores(), torch.cuda.stream(stream):
        work()
    graph = torch.cuda.CUDAGraph()
    with allow_tensor_cores(), torch.cuda.graph(graph, stream=stream):
        work()
    # The closure keeps the tensors that the graph reads alive.
    return lambda: (graph.replay(), work)


def create_shifted_loss(
    case: Case, forward: Callable[..., Tensor], parameters: Sequence[Tensor], x: Tensor, targets: Tensor
) -> BatchLoss:
    """The loss of a network that reads the normalised images `x`."""
    padded = nn.pad(x, [MAX_SHIFT] * 4, "replicate")
    rows, columns = (torch.arange(side, device=x.device) for side in x.shape[1:])

    def compute_loss(indices: Tensor, offsets: Tensor, drop: Callable[[Tensor], Tensor]) -> Any:
        source_rows, source_columns = (offsets[:, :1] + rows)[:, :, None], (offsets[:, 1:] + columns)[:, None]
        images = padded[indices[:, None, None], source_rows, source_columns]
        return error(case, forward(parameters, images, drop), targets[indices], nn)

    return compute_loss


def create_steps(
    case: Case, compute_loss: BatchLoss, prepare: Callable[[Any], Any], parameters: Sequence[Tensor], image_count: int
) -> Work:
    """AdamW steps with their sampling and augmentation. `prepare` compiles the loss and the update, or leaves them."""
    means, squares = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    step_number = torch.zeros((), device=case.device)
    order, moves = (torch.as_tensor(array, device=case.device) for array in sample_batches(case, image_count))

    def compute_dropout_loss(indices: Tensor, offsets: Tensor) -> Tensor:
        return compute_loss(indices, offsets, lambda values: nn.dropout(values, case.dropout))

    def update(gradients: Sequence[Tensor]) -> None:
        step_number.add_(1)
        for weight, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient * gradient, 0.001)
            direction = mean / (1 - 0.9**step_number) / ((square / (1 - 0.999**step_number)).sqrt() + 1e-8)
            weight.sub_(0.01 * (0.05 * weight + direction))

    prepared_loss, prepared_update = prepare(compute_dropout_loss), prepare(update)

    def run_steps() -> None:
        for indices, offsets in zip(order, moves, strict=True):
            gradients = torch.autograd.grad(prepared_loss(indices, offsets), parameters)
            with torch.no_grad():
                prepared_update(gradients)

    return record_graph(run_steps, case.device)


def create_prediction(case: Case, forward: Callable[[Tensor], Tensor]) -> Callable[[], Tensor]:
    """From bytes in main memory to outputs in main memory, as one batch."""
    pixels = torch.tensor(case.arrays()[0])
    pixels = pixels.pin_memory() if case.device.startswith("cuda") else pixels
    device_pixels = pixels.to(case.device)
    outputs = torch.empty(len(pixels), case.config["classes"], device=case.device)
    run_network = record_graph(torch.no_grad()(lambda: outputs.copy_(forward(device_pixels / 255))), case.device)

    def predict() -> Tensor:
        device_pixels.copy_(pixels, non_blocking=True)
        run_network()
        return outputs.cpu()

    return predict
