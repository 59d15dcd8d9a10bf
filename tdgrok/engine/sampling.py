"""The shapes and settings that a sampling program is compiled for, and the size of its cache."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax.numpy as jnp

from tdgrok.model.hardware import capability
from tdgrok.model.sharding import platform
from tdgrok.model.stop_strings import StopTable
from tdgrok.model.transformer import Decoder

FLOAT8 = "float8_e4m3fn"


@dataclasses.dataclass(frozen=True)
class Sampling:
    """The fields are named as in the config, but `slots=0` and `cache_tokens=0` set no limit."""

    prompts: int
    group_size: int
    max_prompt_tokens: int
    max_new_tokens: int
    end_tokens: tuple[int, ...]
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    slots: int = 0
    stages: int = 1
    cache_tokens: int = 0
    cache_dtype: str = "model"
    stop_strings: StopTable | None = None
    name: str = dataclasses.field(default="sample", compare=False)  # For messages.

    def stage_slots(self, shards: int) -> list[int]:
        """The number of slots on one data shard in each stage, such as [64, 32, 16]."""
        rollouts = self.prompts // shards * self.group_size
        first = min(self.slots or rollouts, rollouts)
        return list(dict.fromkeys(-(-first // 2**stage) for stage in range(self.stages)))


class Paging(NamedTuple):
    """The KV cache of one data shard. An *entry* is one token's keys and values.

    Attributes:
      kernel: What reads it: `tpu`, `gpu` or `xla`.
      dtype: The type of its entries.
      page: Entries in a page.
      block: Pages that attention reads at a time.
      pages: Pages in the pool.
      own: The most pages that a rollout has to itself.
      columns: The width of a page table.
    """

    kernel: str
    dtype: str
    page: int
    block: int
    pages: int
    own: int
    columns: int

    def tail(self, entries: Any) -> Any:
        """How many of a prompt's entries each rollout copies to its own first page.

        JAX's kernels can read no partly filled page but a table's last. Plain XLA can, and needs no copy.
        """
        return entries % self.page * (self.kernel != "xla")


def paging_for(model: Decoder, sampling: Sampling, shards: int) -> Paging:
    """The pool holds `cache_tokens`, but at least the prompts and one response, and no more than can be used.

    JAX's kernels go with `model.kernel`. Both compute in bfloat16 or less, so float32 is left to XLA.
    """
    dim, dtype = model.arch.head_dim, FLOAT8 if sampling.cache_dtype == "float8" else model.dtype
    has_dtype = dtype != FLOAT8 or capability(model.mesh.devices.flat[0]) >= (8, 9)
    if model.kernel == "splash" and model.dtype == "bfloat16" and dim % 128 == 0:
        kernel, page, block = "tpu", 128, 4
    elif model.kernel == "cudnn" and model.dtype == "bfloat16" and dim in (16, 32, 64, 128) and has_dtype:
        kernel, page, block = "gpu", 64, 1  # Two blocks of keys and of values fit any GPU's shared memory.
    else:
        kernel, page, block = "xla", 16 if platform(model.mesh) == "cpu" else 128, 4

    prompt = math.ceil((sampling.max_prompt_tokens - 1) / page)  # Its last token is each rollout's own.
    own = math.ceil(((page - 1) * (kernel != "xla") + sampling.max_new_tokens) / page)
    least, most = (
        sampling.prompts // shards * prompt + x * own for x in (1, sampling.stage_slots(shards)[0])
    )
    pages = min(max(sampling.cache_tokens // page, least), most) if sampling.cache_tokens else most
    # For an array of up to 2^32 bytes, the GPU's kernel takes signed 32-bit offsets, which 8 bits overflow.
    each = model.arch.layers * model.arch.kv_heads // model.mesh.shape["tensor"] * page * dim
    if (kernel, dtype) == ("gpu", FLOAT8) and 2**31 < pages * each <= 2**32:
        pages = 2**31 // each if 2**31 // each >= least else 2**32 // each + 1
    return Paging(kernel, dtype, page, block, pages, own, block * math.ceil((prompt + own) / block))


def entry_bytes(model: Decoder, paging: Paging) -> int:
    """The bytes of one entry, over all layers and heads. A TPU pads a head to a multiple of 128."""
    arch, lanes = model.arch, 128 if model.kernel == "splash" or platform(model.mesh) == "tpu" else 1
    dim = lanes * math.ceil(arch.head_dim / lanes)
    return 2 * arch.layers * arch.kv_heads * dim * jnp.dtype(paging.dtype).itemsize
