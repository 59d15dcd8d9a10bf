"""Compiles the update once, holds its state, and feeds it a step's microbatches."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
import optax

from tdgrok.config import Config
from tdgrok.grpo import update
from tdgrok.policy.model import Decoder, Params
from tdgrok.policy.sharding import by_rows, data_shards, replicated, shape, weight_shardings, with_shardings
from tdgrok.records import Batch


class Learner:
    """The policy under training. Making one compiles its programs; `start` gives it weights.

    Updates donate their buffers, so arrays taken from `state` are dead after the next `learn`.

    Attributes:
      state: The weights and the optimiser's state.
      shapes: Their shapes and shardings, to restore a checkpoint into.
      rows: The rows of a microbatch.
      programs: The compiled programs, by name.
    """

    state: update.TrainState

    def __init__(self, model: Decoder, config: Config) -> None:
        self._config = config
        self._optimiser = update.make_optimiser(config.optimiser)
        self._reference: Params | None = None
        self.rows = config.grpo.microbatch_rows * data_shards(model.mesh)

        params = model.param_shapes()
        state = update.TrainState(params, jax.eval_shape(self._optimiser.init, params))
        self._placed = placed = weight_shardings(state, model.mesh)
        self.shapes = with_shardings(state, model.mesh)
        weights, rows, whole = placed.params, by_rows(model.mesh), replicated(model.mesh)
        ints, floats = (shape(self.rows, config.row_tokens, dtype=dtype) for dtype in (np.int32, np.float32))
        batch = Batch(ints, ints, ints, ints, ints, floats, floats, floats)

        accumulate = jax.jit(
            functools.partial(update.accumulate, model, config),
            in_shardings=(weights, weights, rows, rows),
            out_shardings=(weights, whole),
            donate_argnums=1,
        )
        apply = jax.jit(
            functools.partial(update.apply, self._optimiser),
            in_shardings=(placed, weights),
            out_shardings=(placed, weights, whole),
            donate_argnums=(0, 1),
        )
        self.programs = {
            "accumulate": accumulate.lower(
                params, params, batch, floats if config.grpo.kl else None
            ).compile(),
            "apply": apply.lower(state, params).compile(),
        }
        if config.grpo.kl:
            score = functools.partial(update.score, model, config)
            program = jax.jit(score, in_shardings=(weights, rows), out_shardings=rows)
            self.programs["reference"] = program.lower(params, batch).compile()

    def start(self, state: update.TrainState | Params, reference: Params | None = None) -> None:
        """Takes a restored state or bare weights. A KL term needs `reference`, in buffers of its own."""
        if not isinstance(state, update.TrainState):
            fresh = jax.jit(self._optimiser.init, out_shardings=self._placed.optimiser)(state)
            state = update.TrainState(state, fresh)
        self.state, self._reference = state, reference
        self._gradient = jax.jit(optax.tree.zeros_like, out_shardings=self._placed.params)(state.params)

    def learn(self, microbatches: Sequence[Batch]) -> dict[str, float]:
        """Makes `grpo.updates_per_batch` updates, and gives the means of their metrics.

        With no microbatch there is no update: momentum and weight decay rest too.
        """
        score = self.programs.get("reference")
        references = [score(self._reference, batch) if score else None for batch in microbatches]
        losses, norms = [], []
        for _ in range(self._config.grpo.updates_per_batch if microbatches else 0):
            for batch, reference in zip(microbatches, references, strict=True):
                self._gradient, part = self.programs["accumulate"](
                    self.state.params, self._gradient, batch, reference
                )
                losses.append(part)
            self.state, self._gradient, norm = self.programs["apply"](self.state, self._gradient)
            norms.append(norm)
        totals, sizes = (
            np.reshape(jax.device_get(losses), (-1, 3)).sum(axis=0),
            np.array(jax.device_get(norms)),
        )
        loss, kl, clipped, grad_norm = np.append(totals, sizes.sum()) / max(len(norms), 1)
        skipped = int((~np.isfinite(sizes)).sum())
        return {
            "loss": loss,
            "kl": kl,
            "clipped": clipped,
            "grad_norm": grad_norm,
            "skipped_updates": skipped,
        }
