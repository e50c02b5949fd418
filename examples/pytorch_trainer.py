"""A PyTorch convnet with dropout as the trainer, on CUDA if present. It needs PyTorch."""

import torch
from torch import nn


def build_model(channel_count, width, keep_ratio, class_count):
    return nn.Sequential(
        *(nn.Conv2d(channel_count, width, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(width, 2 * width, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(4), nn.Flatten()),
        *(nn.Dropout(1 - keep_ratio), nn.Linear(32 * width, class_count)),
    )


def train_model(context, keep_ratio: float = 1.0, width: int = 16, epochs: int = 10):
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def to_tensor(images):
        return torch.from_numpy(images).permute(0, 3, 1, 2).to(device)  # channels first

    x, y = to_tensor(context.x_train), torch.from_numpy(context.y_train).to(device)
    torch.manual_seed(context.seed)
    # A separate generator, so that dropout does not change the batch order of a pair of runs.
    order = torch.Generator().manual_seed(context.seed)
    model = build_model(x.shape[1], width, keep_ratio, context.class_count).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)

    @torch.inference_mode()
    def predict_probabilities(images):
        return model.eval()(to_tensor(images)).softmax(dim=1).cpu().numpy()

    for epoch in range(1, epochs + 1):
        model.train()
        for batch in torch.randperm(len(x), generator=order).split(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
            optimizer.step()
        context.evaluate_model(predict_probabilities, epoch=epoch)
