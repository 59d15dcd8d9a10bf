"""A model with random weights whose responses have lognormal lengths, in any program that samples from it.

It counts: token n is followed by token n + 1, or by the end token, with the chance that a lognormal length
ends there. Only the embedding and the head are made for that. The layers are random, and cost what any
model's do, but add almost nothing to the hidden state.
"""

import json
import math
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from tdgrok.model.architecture import Architecture, read_architecture
from tdgrok.model.export import Named, write_tensors

DEVIATION = 0.74  # Of a length's logarithm.
_SURE = 60.0  # The logit of the next number.


def write(
    folder: Path, described: Mapping[str, Any], limit: int, mean: float, dtype: Any = np.float32
) -> int:
    """Writes a Hugging Face folder, and gives the end token. A prompt must end with token 0, as a chat does.

    Args:
      described: A `config.json`, whose vocabulary has more than `limit` + 1 tokens.
    """
    end = limit + 1
    described = {**described, "tie_word_embeddings": False, "eos_token_id": end, "pad_token_id": end}
    (folder / "config.json").write_text(json.dumps(described))
    write_tensors(_tensors(read_architecture(described, "counting"), limit, mean), folder, np.dtype(dtype))
    words = {f"t{number}": number for number in range(end)} | {"</s>": end}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "t1"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}
    template = "{% for message in messages %}{{ message.content }} {% endfor %}t0"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | {"chat_template": template}))
    return end


def _tensors(arch: Architecture, limit: int, mean: float) -> Iterator[Named]:
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(1_000_003, np.float32)  # Drawing billions would take a minute.
    embedding, head = (0.02 * np.resize(noise, (arch.vocab, arch.width)) for _ in range(2))

    logarithm = statistics.NormalDist(math.log(mean) - DEVIATION**2 / 2, DEVIATION)
    longer = np.array([1.0, *(1 - logarithm.cdf(math.log(size + 0.5)) for size in range(1, limit + 1))])
    odds = np.log(np.clip(longer[:-1] / longer[1:] - 1, 1e-6, 1e6)) / 8
    codes = rng.standard_normal((limit, arch.width - 3))
    codes /= np.linalg.norm(codes, axis=1, keepdims=True)
    # A 1, the odds of ending, what makes the root mean square 1, and a code for the number.
    size = math.sqrt(arch.width - 5)
    embedding[:limit] = np.column_stack([np.ones(limit), odds, np.sqrt(4 - odds**2), size * codes])
    head[: limit + 2] = 0
    head[1 : limit + 1, 3:], head[limit + 1, :2] = _SURE / size * codes, (_SURE, 8)
    yield from {"model.embed_tokens.weight": embedding, "lm_head.weight": head}.items()
    yield "model.norm.weight", np.ones(arch.width, np.float32)

    queries, keys = arch.heads * arch.head_dim, arch.kv_heads * arch.head_dim
    reading = {"self_attn.q": queries, "self_attn.k": keys, "self_attn.v": keys}
    reading |= {"mlp.gate": arch.hidden, "mlp.up": arch.hidden}
    norms = {"input_layernorm": arch.width, "post_attention_layernorm": arch.width}
    norms |= {f"self_attn.{x}_norm": arch.head_dim for x in "qk" if arch.qk_norm}
    for layer in (f"model.layers.{number}" for number in range(arch.layers)):
        for name, size in reading.items():
            yield f"{layer}.{name}_proj.weight", 0.02 * np.resize(noise, (size, arch.width))
        for name, size in {"self_attn.o": queries, "mlp.down": arch.hidden}.items():
            yield f"{layer}.{name}_proj.weight", 1e-6 * np.resize(noise, (arch.width, size))
        for name, size in norms.items():
            yield f"{layer}.{name}.weight", np.ones(size, np.float32)
