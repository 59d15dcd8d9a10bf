"""Tiny models, and plain, slow twins of the fast paths."""

import dataclasses
import functools
import json
import re
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import tokenizers

import tdgrok
from tdgrok.config import Config, GrpoConfig, MeshConfig, SamplerConfig
from tdgrok.config_dicts import freeze
from tdgrok.engine.decode import Rollouts, program_input
from tdgrok.model.architecture import Architecture, read_architecture
from tdgrok.model.export import save_weights
from tdgrok.model.layout import Layout
from tdgrok.model.sharding import make_mesh
from tdgrok.model.transformer import Decoder
from tdgrok.rl.packing import Rows, pack
from tdgrok.rl.rollouts import RolloutBatch
from tdgrok.rl.update import score

ROOT = Path(__file__).parents[1]

ARCH = Architecture(
    vocab=32,
    width=16,
    hidden=24,
    layers=2,
    heads=4,
    kv_heads=2,
    head_dim=8,
    max_positions=256,
    qkv_bias=True,
    qk_norm=True,
)

CHAT = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>assistant"


def model(arch=ARCH, mesh=None, **options):
    return Decoder(arch, mesh or make_mesh(MeshConfig()), **{"tokens": arch.vocab, **options})


def weights(decoder, seed=0):
    """Large enough that every weight, bias and norm changes the logits."""
    rng = np.random.default_rng(seed)

    def draw(path, shape):
        centre = 1.0 if "norm" in jax.tree_util.keystr(path) else 0.0
        return jnp.asarray(rng.normal(centre, 0.25, shape.shape).astype(np.float32))

    return jax.tree.map_with_path(draw, decoder.param_shapes())


def stacked(params):
    """Unrolled weights, as a model with scanned layers holds them."""
    layers = [params[name] for name in sorted(params) if name.startswith("layers_")]
    rest = {name: value for name, value in params.items() if not name.startswith("layers_")}
    return rest | {"layers": jax.tree.map(lambda *each: jnp.stack(each), *layers)}


class PlainAttention(NamedTuple):
    """With the full score matrix, and a mask of row, query and key."""

    visible: jax.Array

    def __call__(self, queries, new, layer=None, cache=None):
        queries, keys, values = (x.astype(jnp.float32) for x in (queries, *new))
        scores = jnp.einsum("bqkgd,bksd->bkgqs", queries, keys, precision="highest")
        weights = jax.nn.softmax(jnp.where(self.visible[:, None, None], scores, -jnp.inf))
        return jnp.einsum("bkgqs,bksd->bqkgd", weights, values, precision="highest"), cache


@functools.partial(jax.jit, static_argnums=0)
def plain_logits(decoder, params, tokens):
    """One sequence alone: no cache, no packing, all logits at once."""
    tokens = jnp.asarray(tokens)[None]
    causal = PlainAttention(jnp.tri(tokens.shape[1], dtype=bool)[None])
    hidden, _ = decoder.forward(params, tokens, jnp.arange(tokens.shape[1])[None], causal)
    return decoder.logits(params, hidden)[0]


def plain_log_probs(decoder, params, prompt, response, temperature=1.0, length=32):
    tokens = np.array([*prompt, *response, *[0] * (length - len(prompt) - len(response))])
    log_probs = scipy.special.log_softmax(np.asarray(plain_logits(decoder, params, tokens)) / temperature, -1)
    return log_probs[len(prompt) - 1 + np.arange(len(response)), np.array(response)]


def rollouts(prompts, groups, log_prob=-3.0):
    """A RolloutBatch from lists of tokens."""
    length = np.array([[len(response) for response in group] for group in groups])
    tokens = np.zeros((*length.shape, length.max()), np.int32)
    for index in np.ndindex(length.shape):
        tokens[index][: length[index]] = groups[index[0]][index[1]]
    return generated(prompts, (tokens, np.full(tokens.shape, log_prob, np.float32), length, length > 0))


def generated(prompts, out):
    """A RolloutBatch from the output of a sampling program."""
    return RolloutBatch(prompts, [()] * len(prompts), (), *(x[: len(prompts)] for x in out))


def sampled(program, decoder, sampling, params, prompts, stream=(0, 0, 0), draws=()):
    """The rollouts of a compiled sampler by prompt and member, those of padding last, and its work."""
    keys = [(*stream, draw) for draw in draws or range(len(prompts))]
    out, work = jax.device_get(program(params, program_input(decoder, sampling, prompts, keys)))
    by_prompt = (x.reshape(len(x), -1, sampling.group_size, *x.shape[2:]).swapaxes(0, 1) for x in out)
    return Rollouts(*(x.reshape(-1, *x.shape[2:]) for x in by_prompt)), work


def packed(batch, rows, advantages=1.0, weights=1.0):
    """A batch's microbatches."""
    advantages, weights = (np.broadcast_to(x, batch.lengths.shape) for x in (advantages, weights))
    return list(pack(batch.replace(advantages=advantages[..., None], weights=weights), rows))


def log_probs(decoder, params, microbatch, temperature=1.0, chunk=64):
    """The trainer's, of the targets."""
    options = Config(sampler=SamplerConfig(temperature=temperature), grpo=GrpoConfig(logit_tokens=chunk))
    return score(decoder, options, params, microbatch)[0]


def rows(count, length, layout=Layout.SHARED):
    return Rows(layout, ((count, length),))


def config_dict(name="", **values):
    """A config, with `grpo__kl=1` for `grpo.kl`."""
    config = tdgrok.load_config(name)
    config.model.dtype = "float32"  # On any hardware.
    config.log.report_seconds = 0  # A report takes longer than a tiny run.
    config.update_from_flattened_dict({key.replace("__", "."): value for key, value in values.items()})
    return config


def config(name="", **values):
    return freeze(config_dict(name, **values))


def write_tokenizer(folder, template=CHAT, adds_start=False):
    """One token a byte, and the control tokens <s> = 256 and </s> = 257."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({x: i for i, x in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    if adds_start:
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 256)]
        )
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | {"chat_template": template}))
    return folder


def assert_close(got, wanted, tolerance=1e-5):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance, rtol=tolerance), got, wanted)


def arch(**changes):
    return dataclasses.replace(ARCH, **changes)


def write_weights(folder, arch=ARCH):
    save_weights(model(arch), weights(model(arch)), folder)
    return folder


def write_model(folder):
    """A random model with a long context, to stand in for one from the hub. A token is a byte."""
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 1}
    described = {"model_type": "llama", "vocab_size": 258, "max_position_embeddings": 8192, **sizes}
    (folder / "config.json").write_text(json.dumps(described))
    return write_weights(write_tokenizer(folder), read_architecture(described, "tiny"))


def gathered(sampler):
    """How many numbers a compiled sampler all-gathers `before` its decoding loop, and `within` it."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%(\S+) .*\{\n((?s:.*?))^\}", sampler.as_text(), re.MULTILINE))
    # Of all loops, only its stages hold the rollouts' `finished`.
    inside = re.findall(r"pred\[\d+,\d+\].* while\(.*body=%([\w.-]+)", list(bodies.values())[-1])
    assert inside
    for name in inside:
        inside += [x for x in set(re.findall(r"%([\w.-]+)", bodies[name])) if x in bodies and x not in inside]
    counts = {"before": 0, "within": 0}
    for name, body in bodies.items():
        for result in re.findall(r"= (.*?) all-gather(?:-done)?\(", body):
            sizes = [
                np.prod([int(x) for x in shape.split(",")]) for shape in re.findall(r"\[([\d,]+)\]", result)
            ]
            counts["within" if name in inside else "before"] += int(sum(sizes))
    return counts


def repeatable(row):
    """A row of metrics, less what depends on the clock, on a restart or on the mesh."""
    varying = ("seconds", "compiles", "tokens_per_second", "mfu", "padding/")
    return {key: value for key, value in row.items() if not key.startswith(varying)}
