"""Everything that can be chosen about a model and its training."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from msgspec import Meta

from febris.errors import InputError
from febris.io.typed import check_fields

_Count = Annotated[int, Meta(ge=1, lt=2**32)]
_Positive = Annotated[float, Meta(gt=0, lt=2**32)]
_Weight = Annotated[float, Meta(ge=0, lt=2**32)]


@dataclass(frozen=True)
class Settings:
    """The paper's preset fixes its own architecture and loss, and ignores the second group."""

    preset: Literal["default", "paper"] = "default"
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    epochs: _Count = 30  # at most; early stopping usually ends sooner
    patience: _Count = 6
    batch_size: _Count = 32  # stays
    learning_rate: _Positive = 6e-3
    weight_decay: _Weight = 0.05
    # The decay of the running average of the weights; 0 turns it off.
    averaging: Annotated[float, Meta(ge=0, lt=1)] = 0.998
    members: _Count = 4
    log_scale: bool = True
    start_weight: _Positive = 20.0  # how much more often a regimen's first hour is trained on

    adjustment: Literal["g_computation", "cut_at_switch", "balancing", "none"] = "g_computation"
    width: _Count = 48
    memory: Annotated[int, Meta(ge=0, le=1024)] = 24  # the size of the encoder's state
    sparsity: _Weight = 1e-3  # group lasso on the inputs
    effect_penalty: _Weight = 2e-4  # shrinks the regimens toward their shared course

    def __post_init__(self) -> None:
        check_fields(self)

    def changed(self, changes: Mapping[str, Any], origin: str = "settings") -> Self:
        """These settings with checked changes."""
        names = [field.name for field in fields(self)]
        if unknown := [name for name in changes if name not in names]:
            raise InputError(f"{origin}: no setting '{unknown[0]}'. Settings: {', '.join(names)}.")
        try:
            return replace(self, **changes)
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None

    def changed_by_file(self, path: Path) -> Self:
        try:
            changes = json.loads(path.read_bytes())
        except ValueError as error:
            raise InputError(f"{path} is not JSON: {error}") from error
        if not isinstance(changes, dict):
            raise InputError(f'{path} must hold one object, such as {{"members": 8}}.')
        return self.changed(changes, str(path))


PRESETS = {
    "default": Settings(),
    # The authors' rate. Their batches of 500 would give 3,000 patients five steps an epoch.
    "paper": Settings(
        preset="paper",
        epochs=20,
        patience=3,
        learning_rate=0.00507,
        weight_decay=0.0,
        members=1,
        log_scale=False,
    ),
}
