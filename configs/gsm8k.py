"""SmolLM2-135M-Instruct on GSM8K, small enough for 2 CPU cores.

    tdgrok train --config=gsm8k --workdir=runs/gsm8k

It fetches GSM8K from the Hugging Face hub, unless `--config.data.train` gives a file.
"""

from ml_collections import ConfigDict

import tdgrok

# Asked plainly, this model writes past any small limit. The examples teach it to be brief, and to end on
# an answer. They are not from GSM8K.
EXAMPLES = (
    (
        "A shelf has 4 rows of 6 jars. 5 are empty. How many are full?",
        "4 * 6 = 24. 24 - 5 = 19. The answer is 19.",
    ),
    ("Ana has $18. Leo has half as much. Fill in the blank: Leo has $___.", "18 / 2 = 9. The answer is 9."),
    ("Raj walks 14 km, then 3 km more. How far does he walk?", "14 + 3 = 17. The answer is 17."),
)


def get_config() -> ConfigDict:
    config = tdgrok.load_config()
    config.steps = 35
    config.model.name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    config.data.train = "gsm8k"
    config.prompt.system = "Reply with the arithmetic only, then the answer."
    config.prompt.examples = EXAMPLES

    config.sampler.max_prompt_tokens = 320
    config.sampler.max_new_tokens = 64
    config.sampler.temperature = 0.7
    config.grpo.prompts_per_step = 4
    config.grpo.group_size = 8
    config.grpo.row_tokens = 1024  # A row holds the examples once, for all of its groups.
    config.optimiser.learning_rate = 5e-6

    config.eval.problems = 64
    config.eval.temperature = 0.0
    config.compare.zero_reward = True
    config.compare.roots = 128
    config.compare.probes = config.compare.watched = 8
    config.compare.points = 1
    config.checkpoint.every = 10
    config.log.rollouts_every = 1
    return config
