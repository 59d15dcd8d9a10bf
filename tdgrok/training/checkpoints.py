"""Orbax checkpoints: weights, optimiser, the forest's counts, and the run's place."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from orbax.checkpoint import v1 as ocp

from tdgrok.errors import UserError, check_version, first_line
from tdgrok.grpo.update import TrainState
from tdgrok.policy.model import Decoder, Params
from tdgrok.policy.sharding import with_shardings

VERSION = 1


class Checkpoint(NamedTuple):
    """All that a run needs, with the forest's log, to go on after `step`."""

    step: int
    tokens: int
    log_length: int
    method: dict[str, Any]
    counts: Mapping[str, np.ndarray]
    state: TrainState


class Checkpoints:
    """The checkpoints in a folder, of which the latest `keep` stay."""

    def __init__(self, folder: Path, keep: int) -> None:
        context = ocp.Context()
        context.checkpointables.registry = ocp.handlers.local_registry().add(
            ocp.handlers.JsonHandler, checkpointable_name="run"
        )
        self._checkpointer = ocp.training.Checkpointer(
            folder,
            context=context,
            preservation_policy=ocp.training.preservation_policies.LatestN(keep),
            cleanup_tmp_directories=True,
        )

    def save(self, checkpoint: Checkpoint) -> None:
        """Returns when the checkpoint is whole on disk."""
        run = checkpoint._asdict()
        arrays = {"forest": run.pop("counts"), **_parts(run.pop("state"))}
        self._checkpointer.save_checkpointables(
            checkpoint.step, {"run": run | {"version": VERSION}, **arrays}, force=True
        )

    def load(self, shapes: TrainState) -> Checkpoint | None:
        """The latest checkpoint, with its arrays placed as `shapes` says. None if there is none."""
        latest = self._checkpointer.latest
        if latest is None:
            return None
        try:
            run = self._checkpointer.load_checkpointables(latest, {"run": None})["run"]
            check_version(latest.path, run.pop("version"), VERSION)
            arrays = self._checkpointer.load_checkpointables(latest, {"forest": None, **_parts(shapes)})
        except UserError:
            raise
        except Exception as error:  # Orbax and TensorStore raise many classes.
            older = len(self._checkpointer.checkpoints) > 1
            advice = (
                "move it away to resume from the one before"
                if older
                else "restore it, or give another workdir"
            )
            raise UserError(f"{latest.path} cannot be read ({first_line(error)}); {advice}") from None
        return Checkpoint(
            **run, counts=arrays["forest"], state=TrainState(arrays["params"], arrays["optimiser"])
        )

    def close(self) -> None:
        self._checkpointer.close()


def load_params(folder: Path, model: Decoder) -> Params:
    """The weights alone of the latest checkpoint."""
    shapes = with_shardings(model.param_shapes(), model.mesh)
    with ocp.training.Checkpointer(folder) as checkpointer:
        return checkpointer.load_checkpointables(None, {"params": shapes})["params"]


def _parts(state: TrainState) -> dict[str, Any]:
    """The weights are stored apart from the optimiser, so that they can be read alone."""
    return {"params": state.params, "optimiser": state.optimiser}
