"""The runs of a work file as a jitted JAX script: jax_peer.py WORK INDEX PROCESS_COUNT

The whole run is one lax.scan over epochs, and each epoch one over batches. It is compiled once, as
the keep ratio is an argument. Like dropexp, it evaluates both sets after every epoch.
"""

import json
import os
import sys
from itertools import pairwise
from pathlib import Path

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
if hasattr(os, "sched_setaffinity"):  # XLA has no option for its thread count
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[int(sys.argv[2])]])

import jax
import jax.numpy as jnp
import numpy as np

work = json.loads(Path(sys.argv[1]).read_text())
features, labels = np.load(work["x"]), np.load(work["y"])
TRAIN_SIZE, BATCH_SIZE = work["train_size"], work["batch_size"]
WIDTHS = [features.shape[1], *work["hidden"], work["class_count"]]


def compute_logits(params, x, masks):
    for (weights, bias), mask in zip(params[:-1], masks, strict=True):
        x = jax.nn.relu(x @ weights + bias) * mask
    return x @ params[-1][0] + params[-1][1]


def compute_losses(logits, y):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], 1)[:, 0]


def apply_step(state, batch):
    (params, m, v, t), (x, y, masks) = state, batch
    grads = jax.grad(lambda p: compute_losses(compute_logits(p, x, masks), y).mean())(params)
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
    rate = work["learning_rate"] * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
    params = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), params, m, v)
    return (params, m, v, t + 1), None


@jax.jit
def train_run(params, key, x, y, keep_ratio):
    def train_epoch(state, key):
        order_key, *keys = jax.random.split(key, len(WIDTHS) - 1)
        order = jax.random.permutation(order_key, TRAIN_SIZE).reshape(-1, BATCH_SIZE)
        masks = [
            jax.random.bernoulli(each, keep_ratio, (*order.shape, width)) / keep_ratio
            for each, width in zip(keys, work["hidden"], strict=True)
        ]
        state, _ = jax.lax.scan(apply_step, state, (x[order], y[order], masks))
        logits = compute_logits(state[0], x, [1] * len(masks))
        values = jnp.stack([logits.argmax(1) == y, compute_losses(logits, y)])
        return state, jnp.stack([values[:, :TRAIN_SIZE].mean(1), values[:, TRAIN_SIZE:].mean(1)], 1)

    zeros = jax.tree.map(jnp.zeros_like, params)
    keys = jax.random.split(key, work["epochs"])
    return jax.lax.scan(train_epoch, (params, zeros, zeros, 1.0), keys)[1]


for seed, keep_ratio in work["runs"][int(sys.argv[2]) :: int(sys.argv[3])]:
    rng = np.random.default_rng(seed)
    rows = rng.permutation(work["pool_size"])[: TRAIN_SIZE + work["val_size"]]
    x = features[rows]
    x = (x - x[:TRAIN_SIZE].mean(0)) / x[:TRAIN_SIZE].std(0)
    params = [
        (rng.normal(0, (2 / d) ** 0.5, (d, h)).astype("f"), np.zeros(h, "f"))
        for d, h in pairwise(WIDTHS)
    ]
    history = np.asarray(train_run(params, jax.random.key(seed), x, labels[rows], keep_ratio))
    lines = (
        ",".join(map(str, [keep_ratio, seed, epoch, *row.ravel()]))
        for epoch, row in enumerate(history, 1)
    )
    Path(f"{keep_ratio}-{seed}.csv").write_text("\n".join(lines))
