"""The same study as a well-written PyTorch script: python pytorch_peer.py WORK.json INDEX COUNT

Tensors stay in memory, the optimizer is fused, and subnormal numbers are flushed. With a COUNT
above 1, each process trains its part of the runs on one thread.
"""

import csv
import json
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

work, index, count = json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2]), int(sys.argv[3])
if count > 1:
    torch.set_num_threads(1)
torch.set_flush_denormal(True)
all_x, all_y = (np.load(work[name], mmap_mode="r") for name in ("x", "y"))
train_size = work["train_size"]


def load_examples(seed, has_test=False):
    """Return the training examples, followed by the validation or the test examples."""
    rows = np.random.default_rng(seed).permutation(work["pool_size"])[
        : train_size + work["val_size"]
    ]
    if has_test:
        rows = np.r_[rows[:train_size], work["pool_size"] : len(all_y)]
    x = torch.from_numpy(all_x[rows]).float()
    if work["preprocess"] == "center":
        x -= x[:train_size].mean(0)
    else:
        sd, mean = torch.std_mean(x[:train_size].flatten(0, -2), dim=0)
        x.sub_(mean).div_(sd)
    return x.flatten(1), torch.from_numpy(all_y[rows]).long()


def build_network(feature_count, keep_ratio):
    layers = []
    for d, h in pairwise([feature_count, *work["hidden"], work["class_count"]]):
        linear = nn.utils.skip_init(nn.Linear, d, h)
        nn.init.normal_(linear.weight, std=(2 / d) ** 0.5 if work["init"] == "he" else work["init"])
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ReLU(inplace=True), nn.Dropout(1 - keep_ratio)]
    return nn.Sequential(*(layer for layer in layers[:-2] if getattr(layer, "p", 1) > 0))


@torch.inference_mode()
def evaluate_model(model, x, y):
    """Return the accuracy and the loss, each on the training and on the held-out examples."""
    logits, parts = model.eval()(x), (slice(train_size), slice(train_size, None))
    correct, losses = (logits.argmax(1) == y).float(), cross_entropy(logits, y, reduction="none")
    return [values[part].mean().item() for values in (correct, losses) for part in parts]


def iterate_epochs(x, y, seed, keep_ratio, learning_rate):
    """Yield the model before training and after each epoch."""
    torch.manual_seed(seed)
    model = build_network(x.shape[1], keep_ratio)
    if work["optimizer"] == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), learning_rate, 0.9, fused=True)
    else:
        optimizer = torch.optim.Adam(model.parameters(), learning_rate, fused=True)
    yield model
    for _ in range(work["epochs"]):
        model.train()
        for batch in torch.randperm(train_size).split(work["batch_size"]):
            optimizer.zero_grad()
            cross_entropy(model(x[batch]), y[batch]).backward()
            optimizer.step()
        yield model


def main():
    runs, loaded_seed = work["runs"], None
    with Path(f"peer-{index}.csv").open("w", newline="") as file:
        for seed, keep_ratio in runs[index * len(runs) // count : (index + 1) * len(runs) // count]:
            if seed != loaded_seed:
                (x, y), loaded_seed = load_examples(seed), seed
            for epoch, model in enumerate(
                iterate_epochs(x, y, seed, keep_ratio, work["learning_rate"])
            ):
                if epoch % work["eval_every"] == 0:
                    csv.writer(file).writerow(
                        [keep_ratio, seed, epoch, *evaluate_model(model, x, y)]
                    )


if __name__ == "__main__":
    main()
