"""Trains a linear classifier in JAX, on TFRecord files of Examples with `image_raw` and `label`.

python examples/train_jax.py train.tfrecords
"""

import argparse

import jax
import jax.numpy as jnp
import shardline as sl

FIELDS = {
    "image": sl.Packed("image_raw", "uint8", 28 * 28, dtype="bfloat16", scale=1 / 255),
    "label": sl.Int("label", dtype="int32"),
}
LEARNING_RATE = 0.1

Arrays = dict[str, jax.Array]


def loss_of(model: Arrays, batch: Arrays) -> jax.Array:
    scores = jax.nn.log_softmax(batch["image"] @ model["weights"] + model["bias"])
    losses = -jnp.take_along_axis(scores, batch["label"][:, None], axis=1)[:, 0]
    return losses.mean(where=batch["__mask__"])


@jax.jit
def step(model: Arrays, batch: Arrays) -> tuple[Arrays, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(model, batch)
    return {name: model[name] - LEARNING_RATE * gradients[name] for name in model}, loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="+")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()

    model = {"weights": jnp.zeros((28 * 28, 10)), "bias": jnp.zeros(10)}
    # Padding gives every batch one shape, so that `step` compiles once.
    with sl.Loader(args.records, FIELDS, batch_size=128, shuffle=True, last="pad") as loader:
        for epoch in range(args.epochs):
            losses = []
            for batch in loader:
                model, loss = step(model, jax.device_put(batch))
                losses.append(loss)
            print(f"epoch {epoch}: loss {jnp.stack(losses).mean():.3f}")


if __name__ == "__main__":
    main()
