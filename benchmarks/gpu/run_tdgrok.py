"""Times the engine and the learner, once each is compiled and has run. It gives seconds."""

import json
import sys
import time
from pathlib import Path

import jax
import numpy as np

from tdgrok.config import Config, GrpoConfig, MeshConfig, PromptConfig, SamplerConfig
from tdgrok.engine.engine import Engine
from tdgrok.engine.sampling import Sampling
from tdgrok.model.architecture import read_architecture
from tdgrok.model.attention import choose_kernel
from tdgrok.model.locate import read_json
from tdgrok.model.sharding import make_mesh
from tdgrok.model.tokenizer import Tokenizer
from tdgrok.model.transformer import Decoder
from tdgrok.model.weights import load_weights
from tdgrok.rl.learner import Learner
from tdgrok.rl.packing import pack
from tdgrok.rl.rollouts import RolloutBatch
from tdgrok.run.memory import fitted, sampling_limit, state_bytes
from tdgrok.seeds import Key, Purpose


def main(folder: Path) -> None:
    job, device = read_json(folder / "job.json"), jax.devices()[0]
    if device.platform != "gpu" and not job["tiny"]:
        sys.exit("JAX finds no GPU: install jax[cuda13], or give --size tiny")
    prompts, group, prompt, limit = job["prompts"], job["group_size"], job["prompt"], job["limit"]
    arch, mesh = read_architecture(read_json(folder / "config.json"), ""), make_mesh(MeshConfig(), [device])
    kernel = choose_kernel("auto", mesh, "bfloat16", arch.head_dim)
    model = Decoder(arch, mesh, arch.vocab, "bfloat16", scan=True, kernel=kernel)
    config = Config(
        sampler=SamplerConfig(max_prompt_tokens=prompt, max_new_tokens=limit),
        grpo=GrpoConfig(row_tokens=2 * (prompt + limit), row_lengths=4, logit_tokens=512),
    )
    sampling = Sampling(len(prompts), group, prompt, limit, (job["end"],), stages=3)
    sampling = fitted(model, sampling, sampling_limit() - state_bytes(config, model))
    engine, learner = Engine(model, Tokenizer(folder, PromptConfig())), Learner(model, config)
    learner.start(load_weights(model, folder))
    posed = RolloutBatch(
        prompts, [()] * len(prompts), [Key(0, Purpose.TRAIN, 1, x) for x in range(len(prompts))]
    )
    batch = [engine.generate(learner.policy, posed, sampling) for _ in range(2)][-1]
    result = {
        "decoding": batch.cost["seconds/sample"],
        "card": device.device_kind,
        "lengths": batch.lengths.tolist(),
    }
    (folder / "tdgrok.json").write_text(json.dumps(result))
    signs = np.resize([1.0, -1.0], (*batch.lengths.shape, 1))
    batch = batch.replace(advantages=signs, weights=np.full(batch.lengths.shape, 1 / batch.lengths.sum()))
    mismatch = learner.update(pack(batch, learner.rows))["mismatch"]
    began = time.perf_counter()
    learner.update(pack(batch, learner.rows))
    result |= {"update": time.perf_counter() - began, "mismatch": mismatch}
    (folder / "tdgrok.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
