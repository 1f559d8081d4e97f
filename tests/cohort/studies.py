"""Invented cohorts in the shape of studies whose data need an agreement."""

import numpy as np
import pandas as pd

ADNI_OTHERS = [
    *("FDG", "PIB", "AV45", "FBB", "ADASQ4", "LDELTOTAL", "DIGITSCOR", "TRABSCOR", "MOCA"),
    *("RAVLT_learning", "RAVLT_forgetting", "RAVLT_perc_forgetting", "mPACCdigit", "mPACCtrailsB"),
    *("WholeBrain", "Entorhinal", "Fusiform", "MidTemp"),
] + [
    f"Ecog{who}{what}"
    for who in ("Pt", "SP")
    for what in ("Mem", "Lang", "Visspat", "Plan", "Organ", "Divatt", "Total")
]


def tidy(subjects=12, visits=4, seed=0):
    rng = np.random.default_rng(seed)
    years = np.tile(np.arange(visits) * 0.5, subjects)
    level = np.repeat(np.linspace(0, 1, subjects), visits) + 0.2 * years
    return pd.DataFrame(
        {
            "subject": np.repeat([f"P{i:05d}" for i in range(subjects)], visits),
            "age": np.repeat(rng.uniform(60, 85, subjects).round(2), visits) + years,
            "diagnosis": np.array(["CN", "MCI", "AD"])[np.digitize(level, [0.4, 0.9])],
            "MMSE": np.clip(29 - 10 * level + rng.normal(0, 1, len(years)), 0, 30).round(),
            "volume": (7 - 2 * level + rng.normal(0, 0.1, len(years))).round(2),
        }
    ).round(2)


def adnimerge(subjects=40, visits=4, seed=0):
    rng, base = np.random.default_rng(seed), tidy(subjects, visits, seed)
    n, months = len(base), np.tile(np.arange(visits) * 6, subjects)
    rid, years = np.repeat(np.arange(subjects) + 2, visits), months / 12
    level = (7 - base["volume"]) / 2

    def each(values):
        return np.repeat(values, visits)

    def noisy(start, slope, sd, low, high):
        return np.clip(start + slope * level + rng.normal(0, sd, n), low, high)

    def assay(values, low, high):
        text = np.where(values < low, f"<{low}", values.round(1).astype(str))
        return np.where(months % 12 == 0, np.where(values > high, f">{high}", text), "")

    start = pd.Timestamp("2006-01-20") + pd.to_timedelta(each(rng.integers(0, 900, subjects)), "D")
    measured = {
        "ABETA": assay(noisy(1700, -900, 200, 100, 3000), 200, 1700),
        "TAU": assay(noisy(130, 200, 50, 40, 2000), 80, 1300),
        "PTAU": assay(noisy(15, 20, 5, 4, 200), 8, 120),
        "CDRSB": (noisy(0, 5, 0.6, 0, 18) * 2).round() / 2,
        "ADAS11": noisy(5, 15, 2, 0, 70).round(2),
        "ADAS13": noisy(8, 22, 2, 0, 85).round(2),
        "MMSE": base["MMSE"],
        "FAQ": noisy(0, 12, 2, 0, 30).round(),
        "RAVLT_immediate": noisy(45, -20, 4, 0, 75).round(),
        "Ventricles": noisy(25000, 25000, 3000, 6000, 2e5).round(),
        "Hippocampus": (base["volume"] * 1000).round(),
        "ICV": each(rng.normal(1.5e6, 1e5, subjects)).round() + rng.integers(0, 9000, n),
    }
    for name in ADNI_OTHERS:
        measured[name] = np.where(rng.random(n) < 0.5, rng.uniform(1, 9, n).round(3), np.nan)
    table = pd.DataFrame(
        {
            "RID": rid,
            "PTID": [f"011_S_{number:04d}" for number in rid],
            "VISCODE": [f"m{month:02d}" if month else "bl" for month in months],
            "SITE": each(rng.integers(1, 60, subjects)),
            "COLPROT": "ADNI1",
            "ORIGPROT": "ADNI1",
            "EXAMDATE": (start + pd.to_timedelta((years * 365.25).round(), "D")).date,
            "AGE": each(base["age"][::visits].to_numpy()),
            "PTGENDER": each(rng.choice(["Male", "Female"], subjects)),
            "PTEDUCAT": each(rng.integers(8, 21, subjects)),
            "PTETHCAT": "Not Hisp/Latino",
            "PTRACCAT": "White",
            "PTMARRY": each(rng.choice(["Married", "Widowed"], subjects)),
            "APOE4": each(rng.integers(0, 3, subjects)),
            **measured,
            "FLDSTRENG": "1.5 Tesla MRI",
            "FSVERSION": "FreeSurfer 4.3",
            "IMAGEUID": np.arange(n) + 30000,
            "DX": base["diagnosis"].replace({"AD": "Dementia"}),
        }
    )
    repeated = ["DX", "EXAMDATE", "FLDSTRENG", "FSVERSION", "IMAGEUID", *measured]
    first = table.groupby("RID")[repeated].transform("first").add_suffix("_bl")
    clock = {"Years_bl": years, "Month_bl": months * 1.0, "Month": months, "M": months}
    return pd.concat([table, first, pd.DataFrame(clock)], axis=1).assign(update_stamp="2023-07-07")
