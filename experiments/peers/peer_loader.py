"""Loading a folder with torchvision's ImageFolder and two workers."""

import numpy as np
import torch
from common import Case, Forms, report
from torchvision import datasets, transforms


def forms(case: Case) -> Forms:
    size = [int(side) for side in case.config["input"].split("x")]
    transform = transforms.Compose([transforms.Grayscale(), transforms.Resize(size), transforms.PILToTensor()])

    def load() -> torch.Tensor:
        loader = torch.utils.data.DataLoader(datasets.ImageFolder(case.data, transform), 256, num_workers=2)
        return torch.cat([images for images, _ in loader])

    return {"torchvision, two workers": (load, np.array([load().double().mean()]))}


if __name__ == "__main__":
    report(forms)
