"""Every config key, with its default, its meaning and its range."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from tdgrok.errors import UserError

POLICY = "policy"  # The `teacher.model` that is the model in training.
AUTO = "auto"  # The `method` that `train` makes `td_grokking` if some problem can be split, and else `grpo`.


# The keys that name the user's code, as `FILE.py:NAME`. In Python they also take the objects themselves.
CODE_KEYS = (
    *("method", "process.scorer", "verify.custom", "tree.decomposer"),
    *("reward.extra", "grpo.loss", "optimiser.name", "optimiser.schedule"),
)


def _key(default: Any, meaning: str, low: float = 0, high: float = 2**31 - 1) -> Any:
    """The field of one config key. A number must lie from `low` to `high`, both included."""
    return dataclasses.field(default=default, metadata={"meaning": meaning, "low": low, "high": high})


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    name: str = _key("HuggingFaceTB/SmolLM2-135M-Instruct", "A hub name, or a folder of safetensors.")
    dtype: Literal["auto", "float32", "bfloat16"] = _key(
        "auto", "For compute: `auto` is `bfloat16` where the hardware has it. Master weights are float32."
    )
    untie: Literal["auto", "yes", "no"] = _key(
        "auto", "Use an `lm_head` though `config.json` says tied. `auto`: if it differs from the embeddings."
    )
    scan: bool = _key(False, "Scan the layers: quicker to compile, slower on a CPU.")
    remat: bool = _key(False, "Recompute each layer in the backward pass, to save memory.")
    attention: Literal["auto", "blockwise", "splash", "cudnn"] = _key(
        "auto",
        "`auto` takes `splash` on a TPU, `cudnn` in bfloat16 from Ampere GPUs on, and else `blockwise`.",
    )


@dataclasses.dataclass(frozen=True)
class LoraConfig:
    rank: int = _key(0, "Train adapters of this rank on every projection. 0 trains all weights.", high=4096)
    alpha: float = _key(32.0, "An adapter's output is scaled by this over the rank.", low=1e-6)


@dataclasses.dataclass(frozen=True)
class MeshConfig:
    fsdp: int = _key(1, "Devices that share one copy of the weights, and split the batch.", low=1)
    tensor: int = _key(1, "Devices that split each layer's heads and hidden units.", low=1)


class Listed(str):
    """Sources or rows that were given as a list. Its text stands for them in messages and in config.json."""

    items: tuple[Any, ...]

    def __deepcopy__(self, memo: Any) -> "Listed":
        return self


def as_sources(key: str, value: Any) -> str:
    """The value of `data.train` or `data.eval` as text. A list or a DataFrame becomes a `Listed`."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if hasattr(value, "iloc"):  # A pandas DataFrame iterates over the names of its columns.
        value = value.to_dict("records")
    if isinstance(value, Mapping | bytes) or not isinstance(value, Iterable):
        raise UserError(f"{key} is of type {type(value).__name__}; give a path, a name, or a list of rows")
    items = tuple(value)
    paths = all(isinstance(item, str | os.PathLike) for item in items)
    listed = Listed(",".join(map(os.fspath, items)) if paths else f"a list of {len(items)}")
    listed.items = items
    return listed


@dataclasses.dataclass(frozen=True)
class ColumnsConfig:
    question: str = _key("", "The column of questions, if its name is unusual. `a.b` is field `b` of `a`.")
    context: str = _key("", "The column of text that goes before the question.")
    answer: str = _key("", "The column of golds.")
    solution: str = _key("", "The column of worked solutions.")
    options: str = _key("", "The column that lists the options, or a column for each, with commas.")
    kind: str = _key("", "The column of kinds.")
    lower: str = _key("", "The column of a quantity's least values.")
    upper: str = _key("", "The column of its greatest values.")
    unit: str = _key("", "The column of units.")
    index_base: Literal["auto", "0", "1", "none"] = _key(
        "auto", "The number of the first option: `0` or `1`. `none` if a number is the option's own text."
    )
    decimal: Literal["auto", "point", "comma"] = _key("auto", "A table's decimal mark: `point` or `comma`.")


@dataclasses.dataclass(frozen=True)
class DataConfig:
    train: str = _key("", "Files, folders, globs or names, with commas. In Python also a list of rows.")
    eval: str = _key("", "The same. If empty, `eval.problems` are held out of `data.train`.")
    weights: tuple[float, ...] = _key(
        (), "Each training source's share of draws. If empty, all problems are drawn alike.", low=1e-6
    )
    columns: ColumnsConfig = ColumnsConfig()


@dataclasses.dataclass(frozen=True)
class VerifyConfig:
    custom: str = _key(
        "", "Your own verifiers, as `KIND=FILE.py:FUNCTION` or `KIND=MODULE:FUNCTION`, with commas."
    )
    workers: int = _key(0, "Most worker processes. 0 means one a core, up to 8.", high=1024)
    seconds: float = _key(3.0, "A worker that spends longer on one answer is killed.", 0.01, 86_400)
    megabytes: int = _key(1024, "The memory that a worker may add once it has started.", low=16)


@dataclasses.dataclass(frozen=True)
class PromptConfig:
    system: str = _key("", "The system message. If empty, the chat template's own.")
    template: str = _key("{question}", "The user's message, with `{question}` where the problem goes.")
    examples: tuple[tuple[str, str], ...] = _key((), "(question, response) pairs, shown as earlier turns.")
    ask_for_form: bool = _key(
        True, "Ask for a form of answer that the grader reads, unless the keys above show one."
    )
    thinking: bool = _key(True, "Handed to the chat template as `enable_thinking`.")


@dataclasses.dataclass(frozen=True)
class SamplerConfig:
    max_prompt_tokens: int = _key(512, "Training sets longer prompts aside, and never cuts one.", low=2)
    max_new_tokens: int = _key(256, "A response is cut off here.", low=1)
    max_prefix_tokens: int = _key(0, "The start of a response that a method gives is cut here.")
    temperature: float = _key(1.0, "For sampling, and for the trainer's log-probabilities.", low=1e-3)
    top_k: int = _key(0, "Sample among this many tokens. 0 means all.")
    top_p: float = _key(1.0, "Sample among the fewest tokens that hold this probability.", 1e-6, 1)
    end_tokens: tuple[str, ...] = _key(
        (), "Tokens or longer strings that end a response, beside the model's own."
    )
    slots: int = _key(0, "Rollouts decoded at once on each data shard. 0 means as many as memory allows.")
    stages: int = _key(3, "Sizes that decoding passes through as rollouts end, each half the last.", 1, 10)
    cache_tokens: int = _key(
        0,
        "Tokens in each data shard's KV cache, which holds at least its prompts and one response. 0 means "
        "as many as memory allows.",
    )
    cache_dtype: Literal["model", "float8"] = _key(
        "model", "The KV cache's type: that of `model.dtype`, or `float8`, which is smaller and less exact."
    )


@dataclasses.dataclass(frozen=True)
class RewardConfig:
    extra: tuple[tuple[str, float], ...] = _key(
        (), "(`FILE.py:FUNCTION`, weight) pairs. Each `function(response, problem)` adds to the reward.", -1e9
    )


@dataclasses.dataclass(frozen=True)
class GrpoConfig:
    prompts_per_step: int = _key(8, "Groups sampled in a step.", low=1)
    group_size: int = _key(8, "Rollouts in a group.", low=2)
    loss: str = _key("grpo", "`grpo`, `gspo`, `cispo`, or your own `FILE.py:FUNCTION`.")
    scaling: Literal["auto", "deviation", "none", "mean"] = _key(
        "auto",
        "Advantages are divided by the group's standard `deviation`, its `mean` reward, or `none`. "
        "`auto` is `deviation`, but `none` under `dr_grpo`.",
    )
    normalisation: Literal["sequence", "token", "dr_grpo"] = _key(
        "token", "How token losses are averaged: `token`, `sequence` or `dr_grpo`."
    )
    clip_low: float = _key(0.2, "The ratio is clipped at 1 - this.", high=1)
    clip_high: float = _key(0.2, "The ratio is clipped at 1 + this.")
    kl: float = _key(0.0, "Weight of the KL divergence to the base model. At 0 no copy of it is kept.")
    entropy: float = _key(0.0, "Weight of a bonus for the policy's entropy.")
    importance_cap: float = _key(
        0.0, "Weigh a token by the trainer's probability over the sampler's, up to this. 0 means not at all."
    )
    updates_per_batch: int = _key(1, "Optimiser updates on each step's rollouts.", low=1)
    mask_cut_off: bool = _key(False, "Leave rollouts that were cut off out of the loss, rather than score 0.")
    row_tokens: int = _key(0, "Length of a packed row. 0 fits a group, up to 2,048 or one whole rollout.")
    row_lengths: int = _key(2, "Lengths that a row may have, each half the last. Each is compiled.", 1, 8)
    microbatch_rows: int = _key(1, "Rows on each data shard in one pass. Gradients add up over passes.", 1)
    logit_tokens: int = _key(256, "Positions of a row whose logits exist at one time.", low=1)

    @property
    def advantage_scaling(self) -> str:
        """`scaling`, with `auto` resolved."""
        usual = "none" if self.normalisation == "dr_grpo" else "deviation"
        return usual if self.scaling == "auto" else self.scaling


@dataclasses.dataclass(frozen=True)
class OptimiserConfig:
    name: str = _key(
        "adamw", "Any optimiser of optax, such as `lion` or `adafactor`, or your own `FILE.py:NAME`."
    )
    learning_rate: float = _key(1e-6, "The rate after the warm-up, before any decay.")
    schedule: str = _key(
        "constant",
        "`constant`; `linear` or `cosine`, to 0 at the run's end; or an optax schedule, `FILE.py:NAME`.",
    )
    warmup_updates: int = _key(
        20, "Updates over which the rate rises linearly. Without them a run can collapse."
    )
    b1: float = _key(0.9, "Decay of the first moment.", high=0.999999)
    b2: float = _key(0.999, "Decay of the second moment.", high=0.999999)
    weight_decay: float = _key(0.0, "Decoupled weight decay.")
    max_grad_norm: float = _key(1.0, "Gradients are scaled down to this norm. 0 means never.")


@dataclasses.dataclass(frozen=True)
class TreeConfig:
    decomposer: str = _key(
        "auto",
        "`auto` takes the best for each problem. Or `remainder`, `solution`, `clinical`, `teacher`, "
        "`stored`, a generated task's, or `FILE.py:FUNCTION`. Several, with commas, are tried in turn.",
    )
    stored: str = _key("", "The file of trees that the `stored` decomposer reads.")
    patience: int = _key(16, "Rollouts in a row with no success that make a node zero-reward.", low=1)
    max_depth: int = _key(4, "Nodes at this depth are not expanded. Roots are at 0.")
    max_nodes: int = _key(1_000_000, "The budget of subproblems.")
    online: bool = _key(True, "Grow trees where the policy fails. If false, all are grown before training.")
    frontier: Literal["signal", "uniform"] = _key(
        "signal", "Draw nodes by the `signal` of their depth and their own, or all alike: `uniform`."
    )
    lag: int = _key(
        1, "Steps between asking for a split and admitting it, or between an embedded teacher's turns."
    )
    wait: float = _key(60.0, "Seconds that a step waits for a teacher or your function, before it goes on.")
    wait_share: float = _key(
        0.02, "The share of a run's time that all such waits may take. 1 means no limit.", high=1
    )
    agreement: float = _key(
        0.75, "The share of a failing node's group that gives one wrong answer, if it is suspect.", 0.5, 1
    )
    half_life: float = _key(50.0, "Steps in which a rollout's evidence fades by half.", low=1e-3)


@dataclasses.dataclass(frozen=True)
class TeacherConfig:
    url: str = _key("", "An OpenAI-compatible server, such as `http://localhost:8000/v1`.")
    model: str = _key(
        "",
        "With no URL: a hub name, a folder or `policy`, which runs on the run's own devices. With one: the "
        "model's name there, if the server has several.",
    )
    way: Literal["auto", "list", "steps"] = _key(
        "auto", "Ask for a `list` of subproblems, or about a solution's `steps`. `auto` tells by a trial."
    )
    review: bool = _key(True, "Have it review each list, before the vote.")
    key_variable: str = _key(
        "TDGROK_TEACHER_KEY", "The environment variable that holds the key, if one is needed."
    )
    budget: int = _key(
        10_000_000, "Most tokens that a workdir pays for, prompts included. 0 means no limit.", 0, 2**62
    )
    max_tokens: int = _key(8192, "A reply is cut off here.", low=1)
    temperature: float = _key(0.7, "For all its replies.")
    schema: bool = _key(True, "Ask the server to hold replies to a JSON schema. Some then stop thinking.")
    extra: str = _key("", 'More fields for each request, as JSON: `{"reasoning_effort": "high"}`.')
    concurrency: int = _key(16, "Requests to a server at one time.", 1, 1024)
    seconds: float = _key(600.0, "How long a reply may take.", 0.01, 86_400)
    retries: int = _key(4, "Further tries of a request, before its work is put off.", high=100)
    cache: str = _key("", "The folder of its replies. If empty, `tdgrok/teacher` in the user's cache folder.")
    prompts: str = _key("", "A folder of prompt files, which replace those of the same name.")
    domain: Literal["auto", "math", "medicine"] = _key(
        "auto", "Whose prompts to use: `math` or `medicine`. `auto` tells by each problem."
    )
    subproblems: int = _key(4, "Most subproblems asked for at a time.", 1, 20)
    failures: int = _key(3, "Failed responses of the policy that it is shown.", high=20)
    solutions: int = _key(
        3, "Independent solutions of a subproblem. More than half must reach its gold.", 1, 50
    )

    @property
    def embedded(self) -> bool:
        """Whether the teacher runs in this process."""
        return bool(self.model and not self.url)

    @property
    def is_policy(self) -> bool:
        """Whether the teacher is the policy itself. A server takes its place."""
        return self.embedded and self.model == POLICY


@dataclasses.dataclass(frozen=True)
class DapoConfig:
    max_draws: int = _key(10, "Most times that a step draws `grpo.prompts_per_step` groups.", 1, 1000)
    overlong: int = _key(0, "Over this many last tokens of the length limit, reward falls by up to 1.")


@dataclasses.dataclass(frozen=True)
class PrefixConfig:
    threshold: float = _key(0.5, "The success rate of a group at which its root's prefix shrinks.", 1e-6, 1)
    reopen: float = _key(0.1, "After a failure, a root may be given this much more of its reference.", high=1)
    unaided: float = _key(0.1, "The share of groups that get no prefix.", high=1)


@dataclasses.dataclass(frozen=True)
class PartialConfig:
    switch: float = _key(0.25, "The recent success rate from which on reward is exact.", high=1)


@dataclasses.dataclass(frozen=True)
class ProcessConfig:
    scorer: str = _key("", "Your own step scorer, as `FILE.py:FUNCTION`. If empty, the reference is used.")
    discount: float = _key(
        1.0, "A token's advantage counts each later step by one more factor of this.", high=1
    )


@dataclasses.dataclass(frozen=True)
class EasyMixConfig:
    data: str = _key("", "The problems whose trees stand in for the roots' own. If empty, other roots.")


@dataclasses.dataclass(frozen=True)
class CompareConfig:
    roots: int = _key(0, "At most this many training roots are taken. 0 means all.")
    probes: int = _key(16, "A root is zero-reward if the base fails it this many times.", low=1)
    zero_reward: bool = _key(False, "Train and evaluate on the zero-reward roots alone.")
    filter_held_out: bool = _key(True, "If false, `zero_reward` leaves the held-out problems as they are.")
    easy: str = _key(
        "", "Easy problems, to measure forgetting. If empty, held-out roots that the base solved."
    )
    watched: int = _key(64, "Most zero-reward training roots that are evaluated, and most easy problems.", 1)
    points: int = _key(10, "Evaluations in the course of a run, evenly spaced by tokens.", 1, 1000)
    samples: int = _key(16, "Fresh responses to each problem, from the base and from each run's end.", low=1)
    target: float = _key(0.8, "The held-out pass@1 that tokens are counted up to.", 1e-6, 1)
    settings: tuple[str, ...] = _key((), "Keys for one method's runs, each as `METHOD+KEY=VALUE+KEY=VALUE`.")


@dataclasses.dataclass(frozen=True)
class EvalConfig:
    every: int = _key(50, "Steps between evaluations. The base and the last step are always evaluated.", 1)
    every_tokens: int = _key(0, "If not 0, evaluations are this many tokens apart instead.", 0, 2**62)
    problems: int = _key(
        256, "Most problems of each source that a run evaluates; as a flag, also `tdgrok eval`. 0 means all."
    )
    samples: int = _key(1, "Responses to each problem.", low=1)
    max_new_tokens: int = _key(0, "A response is cut off here. 0 means at `sampler.max_new_tokens`.")
    temperature: float = _key(0.6, "0 means greedy.")
    top_k: int = _key(0, "As `sampler.top_k`.")
    top_p: float = _key(1.0, "As `sampler.top_p`.", 1e-6, 1)


@dataclasses.dataclass(frozen=True)
class CheckpointConfig:
    every: int = _key(50, "Steps between checkpoints. The last step is always saved.", low=1)
    keep: int = _key(2, "How many of the latest are kept, besides the best by evaluation.", low=1)


@dataclasses.dataclass(frozen=True)
class LogConfig:
    rollouts_every: int = _key(10, "Steps between samples of rollouts in `rollouts.jsonl`.", low=1)
    report_seconds: float = _key(
        60.0, "The least time between two writes of `report.html`. With 0, no new one is made."
    )
    wandb: str = _key("", "The Weights & Biases `PROJECT` or `ENTITY/PROJECT` to send metrics to.")
    profile_step: int = _key(0, "JAX's profiler traces this step into `profile/`. 0 means none.")


@dataclasses.dataclass(frozen=True)
class Config:
    seed: int = _key(0, "With the rest of the config, it fixes the run.")
    steps: int = _key(1000, "The run ends after this step.")
    max_tokens: int = _key(
        0,
        "It also ends at this many generated tokens, or trained ones for `sft`. 0 means no limit.",
        0,
        2**62,
    )
    method: str = _key("td_grokking", "A name from docs/methods.md, `auto`, or your own `FILE.py:CLASS`.")
    method_defaults: bool = _key(True, "Whether the method may set keys that you have not set.")
    init_from: str = _key("", "Start from another run's weights and forest: `RUN`, `RUN@STEP` or `RUN@best`.")
    allow_edits: bool = _key(False, "Resume though your own code, or the model's tokenizer, has changed.")
    model: ModelConfig = ModelConfig()
    lora: LoraConfig = LoraConfig()
    mesh: MeshConfig = MeshConfig()
    data: DataConfig = DataConfig()
    verify: VerifyConfig = VerifyConfig()
    prompt: PromptConfig = PromptConfig()
    sampler: SamplerConfig = SamplerConfig()
    reward: RewardConfig = RewardConfig()
    grpo: GrpoConfig = GrpoConfig()
    optimiser: OptimiserConfig = OptimiserConfig()
    tree: TreeConfig = TreeConfig()
    teacher: TeacherConfig = TeacherConfig()
    dapo: DapoConfig = DapoConfig()
    prefix: PrefixConfig = PrefixConfig()
    partial: PartialConfig = PartialConfig()
    process: ProcessConfig = ProcessConfig()
    easy_mix: EasyMixConfig = EasyMixConfig()
    eval: EvalConfig = EvalConfig()
    compare: CompareConfig = CompareConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    log: LogConfig = LogConfig()
    # These two are not keys, so they are not fields either:
    #   given     the dotted keys that the user set, even if to their defaults
    #   base_run  under `init_from`, the run's own workdir, which holds its base weights
    if TYPE_CHECKING:
        given: frozenset[str] = frozenset()
        base_run: str = ""
    else:
        given: dataclasses.InitVar[frozenset[str]] = frozenset()
        base_run: dataclasses.InitVar[str] = ""

        def __post_init__(self, given: frozenset[str], base_run: str) -> None:
            object.__setattr__(self, "given", given)
            object.__setattr__(self, "base_run", base_run)

    @property
    def eval_new_tokens(self) -> int:
        """The most tokens of a response in an evaluation."""
        return self.eval.max_new_tokens or self.sampler.max_new_tokens

    @property
    def posed_tokens(self) -> int:
        """The longest prompt in training, with its prefix."""
        return self.sampler.max_prompt_tokens + self.sampler.max_prefix_tokens

    @property
    def rollout_tokens(self) -> int:
        """The positions that the longest rollout takes in a packed row, with its prompt."""
        return self.posed_tokens - 1 + self.sampler.max_new_tokens

    @property
    def row_tokens(self) -> int:
        """The length of a packed row."""
        group = self.rollout_tokens + (self.grpo.group_size - 1) * self.sampler.max_new_tokens
        return self.grpo.row_tokens or max(self.rollout_tokens, min(group, 2048))

    @property
    def forward_passes(self) -> int:
        """What a step's training costs, in forward passes: 3 an update, or 2 if the weights are frozen."""
        return (2 if self.lora.rank else 3) * self.grpo.updates_per_batch + bool(self.grpo.kl)


def config_keys() -> list[dict[str, Any]]:
    """Every config key, as a dict of its dotted `key`, its `default` and its `meaning`."""

    def keys(section: Any, prefix: str) -> Iterator[dict[str, Any]]:
        for field in dataclasses.fields(section):
            if dataclasses.is_dataclass(field.type):
                yield from keys(field.type, f"{prefix}{field.name}.")
            else:
                yield {
                    "key": prefix + field.name,
                    "default": field.default,
                    "meaning": field.metadata["meaning"],
                }

    return list(keys(Config, ""))


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested mapping under dotted keys: {"grpo": {"kl": 0}} becomes {"grpo.kl": 0}."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat
