"""A made-up PSP cohort as tables. Its score follows the tangles of the subcortical nuclei."""

from pathlib import Path

import numpy as np

from qp_tangle.tables import write_table

# Each slide's drawn regions, with their total density per mm² at stage 4.
_SLIDES = {
    "Basal ganglia": {"STN": 420, "GP": 330, "Putamen": 150},
    "Cerebellum": {"Dentate nucleus": 130},
    "Prefrontal": {"": 40},
    "Motor": {"": 75},
    "Temporal": {"": 16},
    "Parietal": {"": 24},
    "Occipital": {"": 4},
}
_SHARES = {"Coiled body": 0.1, "Tangle": 0.03, "Tufted astrocyte": 0.02, "Fragment": 0.84}
_RATED = ("GP", "Putamen", "Prefrontal", "Occipital")
_AREA_MM2 = 40
POINTS_PER_TENFOLD = 25
"""What the score gains with a tenfold rise in subcortical tangles."""


def simulate_donors(folder: Path, count: int = 32, seed: int = 0) -> None:
    """Write `burden.csv`, `slides.csv` with each slide's donor and region, and `donors.csv`."""
    rng = np.random.default_rng(seed)
    burden, slides, donors = [], [], []
    for number in range(1, count + 1):
        stage, duration = 2 + number % 5, rng.uniform(3, 12)
        severity, tangles = rng.normal(0, 0.12), rng.normal(0, 0.3)
        donor = {"Donor": f"D{number:02}", "Sex": rng.choice(["Female", "Male"]).item()}
        donor |= {"Age": int(rng.normal(75, 6)), "Duration": round(duration, 1), "Stage": stage}
        for block, regions in _SLIDES.items():
            name, cortical = f"D{number:02} {block}", "" in regions
            if rng.random() < 0.08:
                continue
            slides.append({"Slide": name, "Donor": donor["Donor"], "Region": block * cortical})
            for region, typical in regions.items():
                rise = (0.3 if cortical else 0.08) * (stage - 4) + severity + rng.normal(0, 0.12)
                expected = {
                    lesion: typical * share * _AREA_MM2 * 10 ** (rise + rng.normal(0, 0.08))
                    for lesion, share in _SHARES.items()
                }
                expected["Tangle"] *= 1 if cortical else 10**tangles
                counts = {lesion: rng.poisson(mean) for lesion, mean in expected.items()}
                total = sum(counts.values())
                counts |= {"All tau": total, "Hallmarks": total - counts["Fragment"]}
                burden += [
                    {"slide": f"{name}.svs", "region": region or "All", "class": lesion}
                    | {"count": found, "density_per_mm2": found / _AREA_MM2}
                    for lesion, found in counts.items()
                ]
                donor[region or block] = int(np.clip(2 + 2.5 * rise + rng.normal(0, 0.4), 0, 3))
        effect = POINTS_PER_TENFOLD * (0.08 * (stage - 4) + severity + tangles)
        donors.append(donor | {"PSPRS": round(46 + effect + duration + rng.normal(0, 5))})
    write_table(folder / "burden.csv", list(burden[0]), burden)
    write_table(folder / "slides.csv", list(slides[0]), slides)
    columns = ["Donor", "Sex", "Age", "Duration", "Stage", "PSPRS", *_RATED]
    write_table(folder / "donors.csv", columns, donors)
