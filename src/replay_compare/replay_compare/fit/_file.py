"""A fit's file: a parameter file, with all else under `provenance`."""

import math
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from mujoco_sim_node.params import Params, ServoParams, save_params
from replay_compare.fit._result import Estimate, Fit, Part, Score
from servotwin_core.errors import InputError
from servotwin_core.schema import Number, Section, read_json, refuse_later_version, validate


class _Estimate(Section):
    value: Number | None
    low: Number | None
    high: Number | None
    identifiable: bool
    advice: str | None
    fitted: bool

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.high is not None and (self.low is None or self.low > self.high):
            raise ValueError("`low` is above `high`")
        return self


class _Provenance(Section):
    servotwin: str
    robot: str
    sources: dict[str, list[str]]
    settings: dict[str, Any]
    interrupted: bool
    model: dict[str, str]
    scores: dict[Part, dict[str, Score]]
    estimates: dict[str, dict[str, _Estimate]]
    start: Params
    warnings: tuple[str, ...]


class _File(Section):
    format_version: Literal[1]
    joints: dict[str, ServoParams]
    provenance: _Provenance


def save_fit(fit: Fit, path: str | Path) -> None:
    """Write the file that `--params` takes. It replaces only another parameter file."""
    check_destination(path := Path(path).expanduser())
    rest = {key: value for key, value in fit.to_json().items() if key not in ("format_version", "joints")}
    save_params(fit.params, path, rest)


def load_fit(path: str | Path) -> Fit:
    """Read back all that `save_fit` wrote."""
    content = read_json(path := Path(path).expanduser())
    refuse_later_version(content, path)
    provenance = content.get("provenance") if isinstance(content, dict) else None
    if not isinstance(provenance, dict) or "estimates" not in provenance:
        raise InputError(f"{path}: not a file that `servotwin fit` wrote: it has no `provenance.estimates`")
    file = validate(_File, content, path)
    rest = {key: value for key, value in file.provenance if key not in ("servotwin", "estimates")}
    estimates = {
        joint: {name: _with_infinity(each) for name, each in found.items()}
        for joint, found in file.provenance.estimates.items()
    }
    return Fit(params=file.joints, estimates=estimates, **rest)


def check_destination(path: Path) -> None:
    """Raise `InputError` unless a fit may be written there: it could be someone's only recording."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give the name of a file to write")
    if not path.absolute().parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if path.is_file() and path.stat().st_size and not _is_parameter_file(path):
        raise InputError(f"{path}: exists and is not a servotwin parameter file; choose another name")


def _is_parameter_file(path: Path) -> bool:
    try:
        content = read_json(path)
    except InputError:
        return False
    return isinstance(content, dict) and content.keys() == {"format_version", "joints", "provenance"}


def _with_infinity(stored: _Estimate) -> Estimate:
    value, low, high = (
        math.inf if each is None else each for each in (stored.value, stored.low, stored.high)
    )
    return Estimate(value, low, high, stored.identifiable, stored.advice, stored.fitted)
