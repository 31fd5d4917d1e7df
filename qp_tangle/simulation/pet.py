"""A made-up tau PET cohort, with typical and atypical patterns. It shows only that code works."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qp_tangle.tables import write_table

_MEDIAL = ("amygdala", "entorhinal", "parahippocampal")
_LATERAL = ("temporal_inf", "temporal_mid", "fusiform")
_PARIETAL = ("angular", "supramarginal", "parietal", "precuneus", "cingulum_post")
_OCCIPITAL = ("occipital", "lingual", "cuneus")
_FRONTAL = ("frontal",)
_LOBES = (_MEDIAL, _LATERAL, _PARIETAL, _OCCIPITAL, _FRONTAL)
# Each pattern's share of participants, and its uptake in each of the lobes.
_PATTERNS = {
    "none": (0.62, (0, 0, 0, 0, 0)),
    "medial temporal": (0.10, (0.6, 0.08, 0, 0, 0)),
    "frontal": (0.02, (0.1, 0, 0, 0, 0.5)),
    "typical": (0.16, (1, 1, 0.6, 0.3, 0.35)),
    "parietal": (0.05, (0.1, 0.15, 1, 0.2, 0.3)),
    "occipital": (0.05, (0.1, 0.15, 0.3, 1, 0)),
}
_STAGES = ("0", "I", "II", "III", "IV", "V", "VI")


def simulate_pet(path: Path, regions: Sequence[str], people: int = 600, seed: int = 0) -> None:
    """Write a table of SUVRs and volumes. A fifth of the participants have two scans.

    As under the flortaucipir criteria, only uptake in the lateral temporal, parietal or occipital
    cortex makes a read positive. The reader errs near the threshold.
    """
    rng, anatomy = np.random.default_rng(seed), np.random.default_rng(0)
    lobes = np.array([[name.startswith(lobe) for name in regions] for lobe in _LOBES], float)
    normal = anatomy.normal(1.08, 0.04, len(regions)) + 0.08 * lobes[1]
    volumes = {
        f"{name}_voxels": 2000 if name in _MEDIAL else 20000
        for name in regions
        if name in _MEDIAL + _LATERAL
    }
    rows = []
    for number in range(1, people + 1):
        pattern = rng.choice(list(_PATTERNS), p=[share for share, _ in _PATTERNS.values()]).item()
        tau = np.array(_PATTERNS[pattern][1]) * rng.lognormal(-0.7, 0.7)
        own = rng.lognormal(0, 0.3, len(regions))
        for visit in range(1, 2 + (rng.random() < 0.2)):
            suvrs = (normal + tau @ lobes * own) * rng.normal(1, 0.045)
            suvrs += rng.normal(0, 0.035, len(regions))
            neocortical = tau[1:4].max()
            mmse = int(np.clip(29.5 - 7 * neocortical - 2 * tau[0] + rng.normal(0, 1.6), 0, 30))
            stage = np.clip(1.5 + 3 * tau[0] + 5 * neocortical + rng.normal(0, 0.8), 0, 6)
            rows.append(
                {"participant": f"S{seed}-{number:04}", "visit": visit, "pattern": pattern}
                | {"read": "positive" if neocortical > rng.normal(0.2, 0.05) else "negative"}
                | {"diagnosis": "CU" if mmse > 26 else "MCI" if mmse > 22 else "Dementia"}
                | {"MMSE": mmse, "Braak": _STAGES[int(stage)] if number % 5 == 0 else None}
                | dict(zip(regions, suvrs.round(3).tolist(), strict=True))
                | volumes
            )
            tau = tau * 1.1
    write_table(path, list(rows[0]), rows)
