"""MedCalc-Bench's anion gap: train on generated patients, and evaluate on the data set's real notes.

    python examples/anion_gap.py runs/anion_gap test_data.csv

The patients are rows in MedCalc-Bench's own form, so the `clinical` decomposer splits them. The same command
resumes. docs/results.md has what it scores. It is for research, not for clinical use.
"""

import random
import sys
from typing import Any

from ml_collections import ConfigDict

import tdgrok

CALCULATOR = "39"
EXAMPLE = ("A man of 61 kg lost 4 kg and then 2 kg. What did he weigh before?", "4 + 2 = 6\n61 + 6 = 67")


def patient(seed: int) -> dict[str, Any]:
    rng = random.Random(seed)
    sodium, bicarbonate, gap = rng.randint(126, 148), rng.randint(8, 30), rng.randint(4, 32)
    values = {"Sodium": sodium, "Chloride": sodium - bicarbonate - gap, "Bicarbonate": bicarbonate}
    others = {"Potassium": rng.randint(30, 58) / 10}
    labs = [f"{name.lower()} {value} mEq/L" for name, value in (values | others).items()]
    rng.shuffle(labs)
    return {
        "Calculator ID": CALCULATOR,
        "Calculator Name": "Anion Gap",
        "Patient Note": f"A {rng.randint(18, 90)}-year-old has {', '.join(labs)}.",
        "Question": "What is the patient's anion gap in terms of mEq/L?",
        "Relevant Entities": str({name: [value, "mEq/L"] for name, value in values.items()}),
        "Ground Truth Answer": gap,
        "Lower Limit": round(0.95 * gap, 2),
        "Upper Limit": round(1.05 * gap, 2),
    }


def real_notes(medcalc: str) -> list[tdgrok.Problem]:
    return [x for x in tdgrok.load_problems(medcalc) if x.notes["calculator_id"] == CALCULATOR]


def get_config() -> ConfigDict:
    config = tdgrok.load_config()
    config.max_tokens = 32_000
    config.model.name = "HuggingFaceTB/SmolLM2-360M-Instruct"
    config.lora.rank = 16
    config.data.train = [patient(seed) for seed in range(24)]
    config.data.eval = [patient(seed) for seed in range(1000, 1020)]
    config.prompt.update(system="Work step by step.", examples=(EXAMPLE,))
    config.sampler.update(max_prompt_tokens=160, max_new_tokens=48, stages=2)
    config.grpo.update(logit_tokens=64, row_lengths=1)
    config.optimiser.update(learning_rate=3e-4, warmup_updates=5)
    config.eval.update(samples=2, temperature=1.0)
    config.compare.update(zero_reward=True, samples=4, watched=8, points=1)
    config.checkpoint.update(every=8, keep=1)
    return config


if __name__ == "__main__":
    workdir, medcalc = sys.argv[1:]
    config = get_config()
    tdgrok.compare(config, workdir, seeds=1)
    print(tdgrok.load_comparison(workdir))
    config.data.eval = real_notes(medcalc)
    for run in (f"{workdir}_base", f"{workdir}/grpo/0", f"{workdir}/td_grokking/0"):
        print(run, tdgrok.evaluate(config, run)["benchmarks"])
