"""The display formats by which SAS, SPSS and Stata mark numbers as dates or times. pyreadstat knows only some."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd


class _Clock(NamedTuple):
    """One way to count time, and the display formats that mark it."""

    formats: str  # a regular expression
    #: What 0 stands for, written to the unit that the values count. None if they are no points in time.
    origin: str | None = None
    units_per_step: int = 1  # as a quarter has three months


_SAS_DATETIMES = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|NLDATM[A-Z]*|([BE]8601|IS8601)(D[NTXZ]|LX)"
    r"|[A-Z]{3}DFDT"
)
_SAS_TIMES = r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIME|NLTIMAP|([BE]8601|IS8601)(T[MXZ]|LZ)"
_SAS_DATES = (
    r"DATE|DAY|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON|NENGO|MINGUO|HDATE|HEBDATE"
    r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYQZ|(YY)?WEEK[UVW]|WEEKDA(TE|TX|Y)|WORDDAT[EX]|NLDATE[A-Z]*"
    r"|([BE]8601|IS8601)DA|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
)
#: The width and the decimals that may follow a format's name.
_WIDTH = r"\d*\.?\d*"
_CLOCKS = {
    "SAS": (
        _Clock(f"(?i:{_SAS_DATETIMES}){_WIDTH}", "1960-01-01T00:00:00"),
        _Clock(f"(?i:{_SAS_DATES}){_WIDTH}", "1960-01-01"),
        _Clock(f"(?i:{_SAS_TIMES}){_WIDTH}"),
    ),
    "SPSS": (
        _Clock(f"([AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS){_WIDTH}", "1582-10-14T00:00:00"),
        _Clock(f"([DM]?TIME|WKDAY|MONTH){_WIDTH}"),
    ),
    "Stata": (
        _Clock("%-?t[cC].*", "1960-01-01T00:00:00.000"),
        _Clock("%-?t?d.*", "1960-01-01"),
        _Clock("%-?tm.*", "1960-01"),
        _Clock("%-?tq.*", "1960-01", units_per_step=3),
        _Clock("%-?th.*", "1960-01", units_per_step=6),
        _Clock("%-?t[wyb].*"),
    ),
}


def _as_text(values: "pd.Series[float]", clock: _Clock) -> "pd.Series[str]":
    """The values as ISO dates, or as their digits if they are no points in time. Absurdly large ones become gaps."""
    known = values[values.abs() < 1e15]
    if clock.origin is None:
        text = [f"{value:.15g}" for value in known]
    else:
        steps = np.floor(known.to_numpy(float)).astype(np.int64)
        moments = np.datetime64(clock.origin) + steps * clock.units_per_step
        text = [str(moment).removesuffix("T00:00:00") for moment in moments]
    return pd.Series(text, index=known.index, dtype="string").reindex(values.index)


def _holds_numbers(values: "pd.Series[float]") -> bool:
    return pd.api.types.infer_dtype(values) in ("floating", "integer", "mixed-integer-float")


def with_dates(frame: pd.DataFrame, formats: Mapping[str, str | None], package: str) -> pd.DataFrame:
    """The frame with text in place of the numbers that stand for dates or times, by each column's display format."""
    dates = {}
    for column, display in formats.items():
        for clock in _CLOCKS[package]:
            if display and re.fullmatch(clock.formats, display) and _holds_numbers(frame[column]):
                dates[column] = _as_text(pd.to_numeric(frame[column]), clock)
    if not dates:
        return frame
    return frame.assign(**dates)
