"""A small convolutional network in PyTorch, with the same settings for every data set."""

import math

import torch
from accuracy_peer import report_accuracy
from common import Array
from datasets import Dataset
from torch import Tensor, nn

MAX_PIXEL_COUNT = 40 * 40
CHANNEL_COUNTS = (16, 32, 64)
BATCH_SIZE = 64
# Training ends when it has reached both minimums.
MIN_STEP_COUNT = 1200
MIN_EPOCH_COUNT = 5
MAX_SHIFT = 2


def build_network(image_shape: torch.Size, class_count: int) -> nn.Module:
    input_channel_count, height, width = image_shape
    layers: list[nn.Module] = []
    for channel_count in CHANNEL_COUNTS:
        convolution = nn.Conv2d(input_channel_count, channel_count, 3, padding=1, bias=False)
        # ReLU commutes with max pooling, and is cheaper after it.
        layers += [convolution, nn.BatchNorm2d(channel_count), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()]
        input_channel_count, height, width = channel_count, math.ceil(height / 2), math.ceil(width / 2)
    layers += [nn.Flatten(), nn.Dropout(0.2), nn.Linear(input_channel_count * height * width, class_count)]
    # oneDNN's kernels are fastest in this layout.
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def shift_images(images: Tensor) -> Tensor:
    """Shifts each image of [count, height, width, channels] by up to `MAX_SHIFT` pixels, repeating its edges."""
    count, height, width, _ = images.shape
    row_shifts, column_shifts = torch.randint(-MAX_SHIFT, MAX_SHIFT + 1, (2, count, 1, 1))
    rows = (torch.arange(height)[:, None] + row_shifts).clamp(0, height - 1)
    columns = (torch.arange(width) + column_shifts).clamp(0, width - 1)
    return images[torch.arange(count)[:, None, None], rows, columns]


def train_network(network: nn.Module, images: Tensor, labels: Tensor) -> None:
    batch_size = min(BATCH_SIZE, len(images))
    batch_count = len(images) // batch_size
    epoch_count = max(MIN_EPOCH_COUNT, math.ceil(MIN_STEP_COUNT / batch_count))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=5e-3, total_steps=epoch_count * batch_count)
    for _ in range(epoch_count):
        for indices in torch.randperm(len(images)).split(batch_size)[:batch_count]:
            logits = network(shift_images(images[indices]).permute(0, 3, 1, 2))
            loss = nn.functional.cross_entropy(logits, labels[indices], label_smoothing=0.1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()


def classify_test_images(dataset: Dataset, seed: int) -> Array:
    torch.manual_seed(seed)
    train_images = torch.from_numpy(dataset.train_images).float()
    deviation, mean = torch.std_mean(train_images, dim=(0, 1, 2))
    deviation = deviation.clamp(min=1)
    test_images = ((torch.from_numpy(dataset.test_images) - mean) / deviation).permute(0, 3, 1, 2)
    network = build_network(test_images.shape[1:], dataset.class_count)
    train_network(network, (train_images - mean) / deviation, torch.from_numpy(dataset.train_labels))
    network.eval()
    with torch.inference_mode():
        predictions: Array = torch.cat([network(batch).argmax(1) for batch in test_images.split(BATCH_SIZE)]).numpy()
    return predictions


if __name__ == "__main__":
    report_accuracy(classify_test_images, MAX_PIXEL_COUNT)
