"""Weights from and to Hugging Face safetensors."""

import contextlib
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from tdgrok.errors import UserError, first_line
from tdgrok.policy.locate import read_json
from tdgrok.policy.model import Decoder, Params
from tdgrok.policy.sharding import weight_shardings

# Checkpoints may hold these, though they follow from the rest.
_DERIVED = re.compile(r"lm_head\.weight|.*rotary_emb\.inv_freq")


def load_weights(model: Decoder, folder: Path) -> Params:
    """Float32 weights on the model's mesh, read one tensor at a time."""
    with contextlib.ExitStack() as stack:
        files: dict[str, Any] = {}
        for path in weight_files(folder):
            try:
                file = stack.enter_context(safetensors.safe_open(path, "numpy"))
            except (OSError, safetensors.SafetensorError) as error:
                raise UserError(f"{path}: cannot be read ({first_line(error)}); fetch it again") from None
            files |= dict.fromkeys(file.keys(), file)

        def read(name: str, expected: tuple[int, ...]) -> np.ndarray:
            if name not in files:
                raise UserError(
                    f"{folder}: the safetensors have no {name}; they do not belong to config.json"
                )
            tensor = files.pop(name).get_tensor(name)
            if tensor.shape != expected:
                raise UserError(
                    f"{folder}: {name} has shape {tensor.shape}, where config.json implies {expected}"
                )
            return tensor.astype(np.float32)

        def load(path: Any, shape: jax.ShapeDtypeStruct, sharding: Any) -> jax.Array:
            names, stacked = _names(path, model)
            tensors = [read(name, shape.shape[stacked:]) for name in names]
            return jax.device_put(np.stack(tensors) if stacked else tensors[0], sharding)

        shapes = model.param_shapes()
        params = jax.tree.map_with_path(load, shapes, weight_shardings(shapes, model.mesh))
    if unused := sorted(name for name in files if not _DERIVED.fullmatch(name)):
        raise UserError(f"{folder}: the weight {unused[0]} is not implemented for this config.json")
    return params


def save_weights(model: Decoder, params: Params, folder: Path) -> None:
    """Writes `model.safetensors` as transformers reads it."""
    tensors = {}
    for path, weight in jax.tree.leaves_with_path(jax.device_get(params)):
        names, stacked = _names(path, model)
        for name, tensor in zip(names, weight if stacked else [weight], strict=True):
            # safetensors writes an array's memory as it lies, which would scramble a strided view.
            tensors[name] = np.ascontiguousarray(tensor)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def weight_files(folder: Path) -> list[Path]:
    """The safetensors of a model's folder."""
    if (single := folder / "model.safetensors").exists():
        return [single]
    if (index := folder / "model.safetensors.index.json").exists():
        return [folder / name for name in sorted(set(read_json(index).get("weight_map", {}).values()))]
    raise UserError(
        f"{folder}: has no model.safetensors, nor an index of its parts; only safetensors are read"
    )


def _names(path: Any, model: Decoder) -> tuple[list[str], bool]:
    """The checkpoint's names for a weight, and whether it is a stack of them."""
    name = jax.tree_util.keystr(path, simple=True, separator=".")
    if name.startswith("layers."):
        return [
            name.replace("layers", f"model.layers.{index}", 1) for index in range(model.arch.layers)
        ], True
    tables = {"embed_tokens": "model.embed_tokens.weight", "lm_head": "lm_head.weight"}
    return [tables.get(name, "model." + name.replace("layers_", "layers."))], False
