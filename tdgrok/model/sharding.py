"""The device mesh, and how weights and batches are sharded over it."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from tdgrok.config import MeshConfig
from tdgrok.errors import UserError

ROW_AXES = ("data", "fsdp")

# For a matrix, by its module's name. Norms and biases are small, and whole on every device.
_MATRIX_AXES = {
    **dict.fromkeys(["q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"], ("tensor", "fsdp")),
    **dict.fromkeys(["o_proj", "down_proj"], ("fsdp", "tensor")),
    **dict.fromkeys(["embed_tokens", "lm_head"], ("tensor", "fsdp")),
}


def make_mesh(config: MeshConfig, devices: Sequence[Any] = ()) -> Mesh:
    """A data x fsdp x tensor mesh, by default of all devices. The data axis takes what the others leave."""
    devices = devices or jax.devices()
    data, rest = divmod(len(devices), config.fsdp * config.tensor)
    if rest:
        raise UserError(
            f"mesh.fsdp={config.fsdp} x mesh.tensor={config.tensor} must divide the number of devices, "
            f"which is {len(devices)}"
        )
    # A slice's sides need not be the mesh's: v6e-64 is 8 x 8 chips, and may be 16 x 4 here.
    grid = mesh_utils.create_device_mesh(
        (data, config.fsdp, config.tensor), devices, allow_split_physical_axes=True
    )
    return Mesh(grid, (*ROW_AXES, "tensor"))


def platform(mesh: Mesh) -> str:
    """`cpu`, `gpu` or `tpu`. It is the mesh's, and not this machine's, so that a preflight can differ."""
    return mesh.devices.flat[0].platform


def data_shards(mesh: Mesh) -> int:
    """Into how many parts the rows of a batch are split."""
    return mesh.shape["data"] * mesh.shape["fsdp"]


def by_rows(mesh: Mesh) -> NamedSharding:
    """Splits an array's first axis over the data shards."""
    return NamedSharding(mesh, P(ROW_AXES))


def replicated(mesh: Mesh) -> NamedSharding:
    """Puts an array whole on every device."""
    return NamedSharding(mesh, P())


def held(x: jax.Array, mesh: Mesh, *axes: Any) -> jax.Array:
    """A sharding constraint: the array's first axes are split over these axes of the mesh."""
    return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P(*axes)))


def weight_shardings(shapes: Any, mesh: Mesh, *, gathered: bool = False) -> Any:
    """Shardings for weights, or for any tree that holds copies of them, such as optimiser state.

    An axis that the mesh does not divide stays whole. If `gathered`, they are split by tensor alone.
    """

    def sharding(path: Any, shape: jax.ShapeDtypeStruct) -> NamedSharding:
        module = jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".weight").split(".")[-1]
        if module not in _MATRIX_AXES or shape.ndim < 2:  # An optimiser may keep a vector for a matrix.
            return replicated(mesh)
        sizes = zip(_MATRIX_AXES[module], shape.shape[-2:], strict=True)
        axes = [
            None if size % mesh.shape[axis] or (gathered and axis == "fsdp") else axis for axis, size in sizes
        ]
        return NamedSharding(mesh, P(*[None] * (shape.ndim - 2), *axes))

    return jax.tree.map_with_path(sharding, shapes)


def with_shardings(shapes: Any, mesh: Mesh) -> Any:
    """The shapes of weights, each with its sharding: what a checkpoint is restored into."""
    return jax.tree.map(lambda x, where: x.update(sharding=where), shapes, weight_shardings(shapes, mesh))


def place(tree: Any, sharding: NamedSharding) -> Any:
    """Host arrays as device arrays. Every host gives the same, and sends only its own devices their parts."""
    return jax.tree.map(lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__), tree)
