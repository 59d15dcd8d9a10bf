"""A tiny random model of five words, some of whose replies are questions, and some right answers."""

import json

import jax
import tokenizers

from tdgrok import jsonl
from tdgrok.model.architecture import read_architecture
from tdgrok.model.export import save_weights
from tests import tiny

WORDS = ("</s>", "so", "What now?", "Which one?", "\\boxed{7}")


def write_model(folder):
    folder.mkdir(exist_ok=True)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({x: i for i, x in enumerate(WORDS)}, "so"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
    described = {"model_type": "llama", "vocab_size": len(WORDS), "max_position_embeddings": 2048, **sizes}
    (folder / "config.json").write_text(json.dumps(described))
    model = tiny.model(read_architecture(described, "babbler"))
    save_weights(model, jax.tree.map(lambda x: x / 2, tiny.weights(model)), folder)  # Every word is likely.
    return folder


def settings(folder):
    """Keys for it to be its own teacher. It can solve no root, and each has a step that gives 7."""
    solution = "First 3 + 4 = 7. Then we go on to the end."
    roots = [
        {"question": f"Ida has {n} pens. How many?", "answer": n + 1, "solution": solution}
        for n in range(10, 50)
    ]
    jsonl.write(folder / "roots.jsonl", roots)
    return {
        **{"model.name": str(write_model(folder / "model")), "data.train": str(folder / "roots.jsonl")},
        **{"data.eval": "", "eval.problems": 2, "eval.samples": 4, "eval.temperature": 1.0, "max_tokens": 0},
        **{"sampler.max_prompt_tokens": 32, "sampler.max_new_tokens": 16, "sampler.stages": 1},
        **{"grpo.prompts_per_step": 6, "grpo.group_size": 4, "grpo.row_lengths": 1, "grpo.row_tokens": 0},
        **{"optimiser.learning_rate": 0.02, "optimiser.warmup_updates": 0, "checkpoint.every": 3},
        **{"tree.decomposer": "teacher", "tree.patience": 4, "tree.lag": 2, "log.report_seconds": 0},
        **{"teacher.model": "policy", "teacher.max_tokens": 24, "teacher.cache": str(folder / "cache")},
    }
