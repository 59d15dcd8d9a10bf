"""The schemas of the JSON files that reports read, so that a damaged or edited file gets a one-line error."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from tdgrok.errors import UserError, check_version, first_line


class Schema(pydantic.BaseModel, strict=True, allow_inf_nan=False):
    """The fields of a file that are read, and their types. The file may have others."""


def checked(schema: type[Schema], path: Path, name: str, version: int, advice: str) -> dict[str, Any]:
    """Reads a JSON file, and checks its version and schema. An error calls it `name`, and gives `advice`."""
    try:
        content = json.loads(path.read_bytes())
        check_version(name, content["version"], version)
        schema.model_validate(content)
        return dict(content)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".lstrip(": ")
    except (KeyError, TypeError):
        fault = "it has no version"
    except (OSError, ValueError, RecursionError) as error:
        fault = first_line(error)
    raise UserError(f"{name} is damaged ({' '.join(fault.split()):.200}); {advice}")


class _View(Schema):
    path: str
    rows: int


class Manifest(Schema):
    """What `manifest.json` holds."""

    complete: bool
    views: dict[str, _View]


class _Estimate(Schema):
    mean: float | None
    interval: Annotated[list[float], pydantic.Field(min_length=2, max_length=2)] | None
    seeds: list[float | None]


class _Difference(_Estimate):
    verdict: str | None


class _Constant(_Estimate):
    answer: str


class _Base(Schema):
    measures: dict[str, _Estimate]
    probe_tokens: float


class _Tokens(Schema):
    generated: float
    prompt: float
    trained: float
    teacher: float


class _Depth(Schema):
    depth: int
    groups: float
    success: float | None
    signal: float | None


class _Point(Schema, extra="allow"):
    __pydantic_extra__: dict[str, float | None]
    tokens: float


class _Method(Schema):
    folders: list[str]
    measures: dict[str, _Estimate]
    against: dict[str, dict[str, _Difference]]
    tokens: _Tokens
    steps: float
    seconds: float
    depths: list[_Depth]
    curves: list[Annotated[list[_Point], pydantic.Field(min_length=1)]]


class _Problems(Schema, extra="allow"):
    __pydantic_extra__: dict[str, int]
    held_out: int


class _Benchmark(Schema):
    problems: int
    total: int
    scores: dict[str, _Estimate] = pydantic.Field(alias="pass@1")
    against_first: dict[str, _Difference]


class Summary(Schema):
    """What `compare.json` holds."""

    model: str
    budget: int
    seeds: list[int] = pydantic.Field(min_length=1)
    samples: int
    target: float
    problems: _Problems
    totals: dict[str, int] = pydantic.Field({})
    base: _Base
    constant: _Constant
    benchmarks: dict[str, _Benchmark] = pydantic.Field({})
    methods: dict[str, _Method] = pydantic.Field(min_length=1)

    @pydantic.model_validator(mode="after")
    def _has_each_seeds_curve(self) -> Self:
        for name, method in self.methods.items():
            if len(method.curves) != len(self.seeds):
                raise ValueError(f"{name} has {len(method.curves)} curves for {len(self.seeds)} seeds")
        return self
