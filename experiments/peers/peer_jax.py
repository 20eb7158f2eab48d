"""PyraNet in JAX, compiled: a full-batch gradient, or a whole AdamW epoch as one scan."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from augmentation import sample_batches
from common import MAX_SHIFT, Array, Case, Forms, Work, flat, report
from default_network import DEFAULT_NETWORK_FORMS, create_default_network, get_check_batch
from pyranet_forms import FORMS, error, network


def pool(x: Any, field: int, gap: int) -> Any:
    return jax.lax.reduce_window(x, 0.0, jax.lax.add, (1, 1, field, field), (1, 1, gap, gap), "VALID")


def create_dropout(case: Case, key: Any) -> Callable[[Any], Any]:
    if key is None or not case.dropout:
        return lambda values: values
    return lambda values: values * jax.random.bernoulli(key, 1 - case.dropout, values.shape) / (1 - case.dropout)


def run_steps(case: Case, compute_loss: Any, parameters: Any, images: Any, targets: Any, order: Any, moves: Any) -> Any:
    """AdamW steps. `compute_loss` has the parameters of `DefaultNetwork.compute_loss`."""

    def step(state: Any, batch: Any) -> tuple[Any, None]:
        (weights, means, squares), (count, indices, offsets, key) = state, batch
        slopes = jax.grad(compute_loss)(weights, images, targets, indices, offsets, create_dropout(case, key))
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, slopes)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, slopes)
        first, second = 1 - 0.9**count, 1 - 0.999**count
        weights = jax.tree.map(
            lambda w, m, v: w - 0.01 * (0.05 * w + m / first / (jnp.sqrt(v / second) + 1e-8)), weights, means, squares
        )
        return (weights, means, squares), None

    zeros = jax.tree.map(jnp.zeros_like, parameters)
    batches = (jnp.arange(1.0, len(order) + 1), order, moves, jax.random.split(jax.random.key(0), len(order)))
    # On a GPU, XLA records the unrolled steps as one CUDA graph.
    return jax.lax.scan(step, (parameters, zeros, zeros), batches, unroll=1 if case.device == "cpu" else 8)[0]


def create_steps(case: Case, compute_loss: Any, parameters: Any, images: Any, targets: Any) -> Work:
    batches = map(jnp.asarray, sample_batches(case, len(images)))
    return partial(jax.jit(partial(run_steps, case, compute_loss)), parameters, images, targets, *batches)


def compute_check(compute_loss: Any, *arguments: Any) -> Array:
    with jax.default_matmul_precision("highest"):
        loss, gradients = jax.jit(jax.value_and_grad(compute_loss))(*arguments)
    return flat(loss, *gradients)


def create_form(case: Case, form: str, parameters: Any, x: Any, targets: Any) -> tuple[Work, Array]:
    """For a network that reads the normalised images `x`."""
    forward = network(case, form, jnp, jnp.asarray, jax.nn, pool)

    def compute_loss(weights: Any, images: Any, batch_targets: Any, drop: Any = lambda values: values) -> Any:
        return error(case, forward(weights, images, drop), batch_targets, jax.nn)

    def compute_batch_loss(weights: Any, padded: Any, all_targets: Any, indices: Any, offsets: Any, drop: Any) -> Any:
        crop = jax.vmap(lambda index, offset: jax.lax.dynamic_slice(padded, (index, *offset), (1, *x.shape[1:]))[0])
        return compute_loss(weights, crop(indices, offsets), all_targets[indices], drop)

    check = compute_check(compute_loss, parameters, x, targets)
    if case.work == "gradient":
        return partial(jax.jit(jax.value_and_grad(compute_loss)), parameters, x, targets), check
    padded = jnp.pad(x, ((0, 0), (MAX_SHIFT,) * 2, (MAX_SHIFT,) * 2), "edge")
    return create_steps(case, compute_batch_loss, parameters, padded, targets), check


def create_default_form(case: Case, form: str, parameters: Any, images: Any, targets: Any) -> tuple[Work, Array]:
    """For the default network, which reads the byte `images`."""
    model = create_default_network(case, form, jnp, jnp.asarray, jax.nn, pool, jax.lax.optimization_barrier)

    def compute_check_loss(weights: Any, *data: Any) -> Any:
        return model.compute_loss(model.arrange_parameters(weights), *data, create_dropout(case, None))

    check = compute_check(compute_check_loss, parameters, images, targets, *get_check_batch(case))
    return create_steps(case, model.compute_loss, model.arrange_parameters(parameters), images, targets), check


def forms(case: Case) -> Forms:
    jax.config.update("jax_platforms", case.device)
    images, labels = case.arrays() if case.input_planes else case.inputs()
    x, targets = jnp.asarray(images), jnp.asarray(case.targets(labels))
    parameters = [jnp.asarray(tensor) for tensor in case.pyranet_parameters()]
    create, names = (create_default_form, DEFAULT_NETWORK_FORMS) if case.input_planes else (create_form, FORMS)

    def in_form(form: str) -> tuple[Work, Array]:
        work, check = create(case, form, parameters, x, targets)
        return lambda: jax.block_until_ready(work()), check

    return {f"JAX, {form}": in_form(form) for form in names}


if __name__ == "__main__":
    report(forms)
