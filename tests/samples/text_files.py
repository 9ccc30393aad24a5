"""One table as text, in the ways that people save it."""

import numpy as np
from numpy.testing import assert_allclose

import pcakit

NAMES = ["Größe", "income", "rate"]
X = np.round(np.random.default_rng(0).random((40, 3)) * [3, 90_000, 1] + [1, 1000, 0], 2)
X[:, 1] = X[:, 1].round()
TOWNS = [f"Città {i}" for i in range(40)]


def lines(sep=",", number="{:.10g}".format, header=True, towns=TOWNS):
    rows = [["town", *NAMES]] * header + [[town, *map(number, row)] for town, row in zip(towns, X, strict=True)]
    return [sep.join(row) for row in rows]


def european(value):
    return f"{value:,.10g}".translate(str.maketrans(",.", ".,"))


def without_towns(rows):
    return [row.split(",", 1)[1] for row in rows]


CLEAN = lines()
SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": lines(";", lambda v: f"{v:.10g}".replace(".", ",")),
    "european thousands": lines(";", european),
    "quoted decimal commas": lines(",", lambda v: f'"{european(v)}"'),
    "quoted thousands": lines(",", '"{:,.10g}"'.format),
    "narrow spaces": lines("\t", lambda v: european(v).replace(".", "\u202f")),
    "swiss": lines(";", lambda v: f"{v:,.10g}".replace(",", "'")),
    "bars": lines("|"),
    "padded": lines("  ,  "),
    "padded and quoted": lines(" , ", '"{:.10g}"'.format),
    "bare points": lines(",", lambda v: f"{v:.10g}".removeprefix("0") if v % 1 else f"{v:.0f}."),
    "exponents": lines(",", "{:+.8E}".format),
    "currency": lines(",", '"${:,.10g}"'.format),
    "aligned": lines("   ", towns=[f'"{town}"' for town in TOWNS]),
    "title": ["Survey of towns, 2024", "", *CLEAN],
    "padded title": ["Survey,,,", "Year,2024,,", ",,,", *CLEAN],
    "comments": ["# made by hand, with care", "# units: SI", *CLEAN],
    "excel's hint": ["sep=;", *lines(";")],
    "group row": [",Body,Money,Money", *CLEAN],
    "units": [CLEAN[0], ",m,EUR,-", *CLEAN[1:]],
    "no units": [CLEAN[0], ",-,-,-", *CLEAN[1:]],
    "footnotes": [*CLEAN, "", "Source: census, 2024", "* provisional,,,"],
    "totals": [*CLEAN, "Total," + ",".join(f"{v:.2f}" for v in X.sum(axis=0))],
    "summary block": [*CLEAN, "Mean,2,3,4", "SD,1,1,1", "Max,9,9,9"],
    "totals by another name": [*CLEAN, "All," + ",".join(f"{v:.2f}" for v in X.sum(axis=0))],
    "totals beside an average": [*CLEAN, f"All,{X[:, 0].sum():.2f},{X[:, 1].sum():.0f},{X[:, 2].mean():.2f}"],
    "totals over empty rows": [*CLEAN, "Total," + ",".join(f"{v:.0f}" for v in X.sum(axis=0)), *[",,,"] * 300],
    "a unit of 1": [CLEAN[0], ",m,EUR,1", *CLEAN[1:]],
    "pandas' levels": [",x,x,y", "," + ",".join(NAMES), "town,,,", *CLEAN[1:]],
    "numeric level": ["," + ",".join(NAMES), ",2020,2021,2021", *CLEAN[1:]],
    "fortran": lines(" ", lambda v: f"{v:.8E}".replace("E", "D"), towns=[f"T{i}" for i in range(40)]),
    "blanks and decimal commas": lines(" ", lambda v: f"{v:.2f}".replace(".", ","), towns=[f"T{i}" for i in range(40)]),
    "blank rows": [*CLEAN[:9], "", ",,,", "  ", *CLEAN[9:], "", ""],
    "trailing columns": [row + ",," for row in CLEAN],
    "r's short header": [",".join(NAMES), *lines(header=False, towns=map(str, range(1, 41)))],
    "pandas' empty cell": ["," + ",".join(NAMES), *lines(header=False, towns=map(str, range(40)))],
    "savetxt": ["# " + " ".join(NAMES), *(row.replace(",", " ") for row in without_towns(CLEAN[1:]))],
    "line break in a label": lines(towns=[f'"Città\n{i}, Nord"' for i in range(40)]),
    "r's quotes": lines(towns=[f'"Città \\"{i}\\", Nord"' for i in range(40)]),
    "r's quotes between blanks": lines(" ", towns=[f'"pipe {i}\\" wide"' for i in range(40)]),
    "a long preamble": [*(f"! setting {i}: on" for i in range(90)), *CLEAN],
    "a preamble as wide as the table": ["!title,a,b,c", "!source,d,e,f", "!begin", *CLEAN, "!end"],
    "totals, weighted and rounded": [
        *CLEAN,
        f"Total,{X[:, 0] @ X[:, 1] / X[:, 1].sum():.1f},{round(X[:, 1].sum(), -3):.0f},0.5",
    ],
    "total with no name": [*CLEAN, "," + ",".join(f"{v:.2f}" for v in X.sum(axis=0))],
    "summary of one row": [*CLEAN, "Average," + ",".join(f"{v:.1f}" for v in X.mean(axis=0))],
    "inch marks": lines(towns=[f'pipe {i}" wide' for i in range(40)]),
}


def assert_reads_as(data, x=X, names=NAMES, **options):
    model = pcakit.fit(data, scale=True, missing="mean", **options)
    expected = pcakit.fit(x, scale=True, missing="mean")
    assert list(model.feature_names) == names
    assert model.n_samples == len(x)
    assert_allclose(model.mean, expected.mean, rtol=1e-12)
    assert_allclose(model.transform(data), expected.transform(x), atol=1e-9)
    return model
