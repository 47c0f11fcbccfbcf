"""The model folder: `model.json` and `weights.safetensors`. Neither holds a patient's row.

An earlier format is today's, with everything added since left out or zero.
"""

import hashlib
import json
from dataclasses import asdict, dataclass
from itertools import compress, product
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import safetensors.numpy

from febris.errors import InputError
from febris.io.outputs import FolderFormat
from febris.sepsis.cohort.split import Roster
from febris.sepsis.forecast.design import Design
from febris.sepsis.forecast.intervals import Calibration
from febris.sepsis.forecast.networks import NETWORKS
from febris.sepsis.forecast.networks.layers import Weights
from febris.sepsis.forecast.risks import Discrimination, RiskModel
from febris.sepsis.forecast.scaling import Scaling
from febris.sepsis.forecast.settings import Settings
from febris.sepsis.forecaster import Provenance
from febris.site import Site

_DESIGNS: dict[str, dict[str, Any]] = {
    "default": {
        "of_patient": [
            *("value", "count", "recency", "trend"),
            *("sofa_trend_3h", "sofa_trend_6h", "sofa_trend_12h", "sofa_trend_48h"),
            *("sofa_since_start", "sofa_since_switch", "regimen_age", "stay_age", "static"),
        ],
        "of_drug": [
            *("running", "covers", "misses"),
            *("exposure_6h", "exposure_24h", "exposure_72h", "response"),
        ],
        "state": 16,
        "classes": 8,
    },
    "paper": {
        "of_patient": ["value", "tally", "time", "static"],
        "of_drug": ["running", "hours_given"],
        "state": 17,
        "steps": 1,
    },
}
_WEIGHTS = "weights.safetensors"


def _from_first_format(manifest: dict[str, Any]) -> dict[str, Any]:
    settings, layout = manifest["settings"], manifest["layout"]
    # It had a propensity for every set of its drugs, which were at most 8, numbered in binary.
    sets = product((False, True), repeat=len(layout["drugs"][:8]))
    design = _DESIGNS[settings["preset"]] | {
        "network": settings["preset"],
        "layout": layout,
        "width": settings["width"],
        "regimens": [list(compress(layout["drugs"], flags[::-1])) for flags in sets],
    }
    if settings["preset"] == "paper":
        settings["members"] = 1  # whatever was asked for
    settings["memory"] = _DESIGNS["default"]["state"]
    return manifest | {"design": design, "site": {}, "skill": {}, "upgraded_from": 1}


def _from_second_format(manifest: dict[str, Any]) -> dict[str, Any]:
    return manifest | {"discrimination": {}, "design_sha256": None}


def _upgrade_tensors(parts: dict[str, Weights], shapes: dict[str, tuple[int, ...]]) -> None:
    """Of format 1."""
    zeros = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    parts["members"] = zeros | parts["members"]
    calibration = parts["calibration"]
    for name, neutral in {"subgroups": 1, "shrinkage": 0, "borrowing": 0}.items():
        calibration[name] = np.array(neutral, np.float32)
    calibration["stretch"] = np.stack([calibration["stretch"]] * 2)


MODEL_FOLDER = FolderFormat(
    "model", "model.json", [_from_first_format, _from_second_format], is_private=False
)


@dataclass(frozen=True)
class Skill:
    """One outcome's error on the validation patients, against that of carrying it forward."""

    patients: int
    error_ratio: float
    is_shown: bool  # whether enough patients put the ratio under 1 beyond chance


@dataclass(frozen=True, eq=False)
class StoredModel:
    design: Design
    provenance: Provenance
    settings: Settings
    site: Site  # the definitions that it was trained with
    validation_loss: float
    skill: dict[str, Skill]
    roster: Roster
    scaling: Scaling
    calibration: Calibration
    members: Weights  # with a leading member axis
    risks: dict[str, RiskModel]  # by injury
    discrimination: dict[str, Discrimination]

    def save(self, folder: str | Path) -> None:
        parts = {
            "scaling": asdict(self.scaling),
            "calibration": self.calibration._asdict(),
            "members": self.members,
            **{injury: risk.arrays() for injury, risk in self.risks.items()},
        }
        content = safetensors.numpy.save(
            {
                f"{part}.{name}": np.asarray(array, order="C")
                for part, arrays in parts.items()
                for name, array in arrays.items()
            }
        )
        manifest = {
            "trained_on": self.provenance,
            "skill": self.skill,
            "discrimination": self.discrimination,
            "settings": self.settings,
            "site": self.site.as_tables(),
            "validation_loss": self.validation_loss,
            "roster": self.roster,
            "weights_sha256": hashlib.sha256(content).hexdigest(),
            "design_sha256": _digest(msgspec.to_builtins(self.design)),
            "design": self.design,
        }
        with MODEL_FOLDER.replacing(Path(folder)) as draft:
            (draft / _WEIGHTS).write_bytes(content)
            MODEL_FOLDER.write_manifest(draft, msgspec.to_builtins(manifest))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        manifest = MODEL_FOLDER.read(folder := Path(folder))
        try:
            return cls._read(manifest, folder)
        except (AttributeError, KeyError, TypeError, ValueError, OSError, InputError) as error:
            raise InputError(
                f"{folder} is damaged ({error}). Copy it again, or train again."
            ) from error

    @classmethod
    def _read(cls, manifest: dict[str, Any], folder: Path) -> Self:
        content = (folder / _WEIGHTS).read_bytes()
        if hashlib.sha256(content).hexdigest() != manifest["weights_sha256"]:
            raise ValueError(f"{_WEIGHTS} is not the file that was saved")
        parts: dict[str, Weights] = {}
        for key, array in safetensors.numpy.load(content).items():
            part, _, name = key.partition(".")
            parts.setdefault(part, {})[name] = array
        design, settings = (
            msgspec.convert(manifest["design"], Design),
            Settings(**manifest["settings"]),
        )
        plan = NETWORKS[design.network].plan(design)
        shapes = {name: (settings.members, *parameter.shape) for name, parameter in plan.items()}
        if manifest.get("upgraded_from") == 1:
            _upgrade_tensors(parts, shapes)
        if shapes != {name: weight.shape for name, weight in parts["members"].items()}:
            raise ValueError(f"{MODEL_FOLDER.manifest} describes another network")
        provenance = msgspec.convert(manifest["trained_on"], Provenance)
        is_as_saved = manifest["design_sha256"] in (None, _digest(manifest["design"]))
        if not (is_as_saved and _has_drugs_in_order(design, provenance)):
            raise ValueError(f"the drugs or inputs in {MODEL_FOLDER.manifest} were changed")
        discrimination = msgspec.convert(manifest["discrimination"], dict[str, Discrimination])
        return cls(
            design=design,
            provenance=provenance,
            settings=settings,
            site=Site(origin=f"the settings in {folder}").changed(manifest["site"]),
            validation_loss=msgspec.convert(manifest["validation_loss"], float),
            skill=msgspec.convert(manifest["skill"], dict[str, Skill]),
            roster=msgspec.convert(manifest["roster"], Roster),
            scaling=Scaling(**parts["scaling"]),
            calibration=Calibration(**parts["calibration"]),
            members=parts["members"],
            risks={injury: RiskModel.from_arrays(parts[injury]) for injury in discrimination},
            discrimination=discrimination,
        )


def _digest(design: dict[str, Any]) -> str:
    """The weights go by position, so a name that has moved would take another's weights."""
    return hashlib.sha256(json.dumps(design, sort_keys=True).encode()).hexdigest()


def _has_drugs_in_order(design: Design, provenance: Provenance) -> bool:
    """Formats 1 and 2 have no digest, but they spell each regimen in the order of the drugs."""
    given = [tuple(name.split("+")) for name in provenance.regimen_patients if name != "none"]
    return given == list(map(design.layout.regimen, design.layout.flags(given)))
