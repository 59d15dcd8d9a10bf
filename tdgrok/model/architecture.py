"""The shape of a decoder, read from a Hugging Face `config.json`. What is not implemented is refused."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tdgrok.errors import UserError

FAMILIES = ("llama", "qwen2", "qwen3")

# Options that would change the computation, and the values of each that the model implements.
_IMPLEMENTED: dict[str, tuple[Any, ...]] = {
    "hidden_act": ("silu", "swish"),
    "use_sliding_window": (False,),
    "attention_dropout": (0,),
    "partial_rotary_factor": (1,),
    "rope_interleaved": (False,),
    "rope_type": ("default", "llama3"),
    "quantization_config": (),
}


@dataclasses.dataclass(frozen=True)
class Llama3Scaling:
    """Llama 3's scaling of the low RoPE frequencies. The names are those of `config.json`."""

    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: int


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The sizes and options of a Llama, Qwen2 or Qwen3 decoder."""

    vocab: int
    width: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    max_positions: int
    norm_eps: float = 1e-6
    rope_base: float = 10000.0
    rope_scaling: Llama3Scaling | None = None
    qkv_bias: bool = False
    out_bias: bool = False
    mlp_bias: bool = False
    qk_norm: bool = False
    tied: bool = False

    @property
    def head(self) -> str:
        """The weight that gives the logits."""
        return "embed_tokens" if self.tied else "lm_head"

    @property
    def matrix_weights(self) -> int:
        """The number of weights, less norms and biases."""
        layer = 2 * (self.heads + self.kv_heads) * self.head_dim + 3 * self.hidden
        return self.width * (self.layers * layer + self.vocab * (1 if self.tied else 2))

    def forward_flops(self, tokens: float, attended: float, predicted: float) -> float:
        """For `tokens` that attend to `attended` keys in all, and of which `predicted` get logits."""
        table = self.vocab * self.width
        layers = self.matrix_weights - table * (1 if self.tied else 2)
        return (
            2 * (layers * tokens + table * predicted)
            + 4 * self.layers * self.heads * self.head_dim * attended
        )


def read_architecture(config: Mapping[str, Any], name: str) -> Architecture:
    """Reads the contents of a `config.json`, in its old form or that of transformers 5."""
    config = {key: value for key, value in config.items() if value is not None}
    family = config.get("model_type")
    if family not in FAMILIES:
        raise UserError(f"model {name}: architecture {family} is not implemented; use {', '.join(FAMILIES)}")
    for head in config.get("architectures", ()):
        if not head.endswith("ForCausalLM"):
            raise UserError(f"model {name}: {head} is not implemented; use a causal language model")
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    options = {"rope_type": rope.get("type", "default"), **config, **rope}
    unimplemented = [
        f"layer_types={kind}" for kind in config.get("layer_types", ()) if kind != "full_attention"
    ]
    unimplemented += [
        f"{key}={options[key]}"
        for key, known in _IMPLEMENTED.items()
        if key in options and options[key] not in known
    ]
    if unimplemented:
        raise UserError(f"model {name}: {unimplemented[0][:80]} is not implemented; use a model without it")
    try:
        return _architecture(family, options)
    except KeyError as key:
        raise UserError(f"model {name}: config.json has no {key}; restore the file from its source") from None


def _architecture(family: str, options: Mapping[str, Any]) -> Architecture:
    heads = options["num_attention_heads"]
    attention_bias = family != "qwen2" and options.get("attention_bias", False)
    scaling = None
    if options["rope_type"] == "llama3":
        scaling = Llama3Scaling(*(options[field.name] for field in dataclasses.fields(Llama3Scaling)))
    return Architecture(
        vocab=options["vocab_size"],
        width=options["hidden_size"],
        hidden=options["intermediate_size"],
        layers=options["num_hidden_layers"],
        heads=heads,
        kv_heads=options.get("num_key_value_heads", heads),
        head_dim=options.get("head_dim", 128 if family == "qwen3" else options["hidden_size"] // heads),
        max_positions=options["max_position_embeddings"],
        norm_eps=options.get("rms_norm_eps", 1e-6),
        rope_base=options.get("rope_theta", 10000.0),
        rope_scaling=scaling,
        qkv_bias=family == "qwen2" or attention_bias,
        out_bias=attention_bias,
        mlp_bias=family == "llama" and options.get("mlp_bias", False),
        qk_norm=family == "qwen3",
        tied=options.get("tie_word_embeddings", False),
    )


_QWEN3 = {  # Width, hidden units, layers, heads, tied.
    "0.6B": (1024, 3072, 28, 16, True),
    "1.7B": (2048, 6144, 28, 16, True),
    "4B": (2560, 9728, 36, 32, True),
    "8B": (4096, 12288, 36, 32, False),
    "14B": (5120, 17408, 40, 40, False),
    "32B": (5120, 25600, 64, 64, False),
}
_KEYS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "tie_word_embeddings",
)

PUBLISHED: dict[str, dict[str, Any]] = {
    f"Qwen/Qwen3-{size}": {
        "model_type": "qwen3",
        "vocab_size": 151_936,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "max_position_embeddings": 40_960,
        "rope_theta": 1e6,
        **dict(zip(_KEYS, values, strict=True)),
    }
    for size, values in _QWEN3.items()
}
