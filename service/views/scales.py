"""How a value is written, and where an axis has its ticks."""

from datetime import date, timedelta
from math import ceil, exp, floor, inf, log, log10
from typing import Literal

from ridgeline.wording import plainly
from service.columns.dates import clock

# On `log` and `ratio` a value is its natural logarithm. The last four are in days.
Scale = Literal["linear", "log", "ratio", "date", "weekday", "season", "hour"]

_EPOCH = date(1970, 1, 1)
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_CYCLE_TICKS = {"weekday": range(7), "season": (0, 90, 181, 273), "hour": (0, 0.25, 0.5, 0.75)}
_SUFFIXES = ((1e9, "B"), (1e6, "M"), (1e3, "k"))


def figure(value: float | None, digits: int = 3) -> str:
    return plainly(value, digits).replace("-", "−")


def written(value: float, scale: Scale) -> str:
    """In a few characters."""
    if scale in ("log", "ratio"):
        return "×" * (scale == "ratio") + _short(exp(min(value, 700)), 3)
    if scale == "weekday":
        return _WEEKDAYS[int(value) % 7]
    if scale == "hour":
        return f"{value * 24:.0f}:00"
    if scale == "date" and is_clock(value):
        return clock(round(value * 1440) * 60)[:-3]
    if scale == "linear" or (day := day_of(value)) is None:
        return _short(value, 4 if 1e3 <= abs(value) < 1e4 else 3)
    return day.strftime("%b") if scale == "season" else day.isoformat()


def told_apart(values: list[float], scale: Scale) -> list[str]:
    """With more digits, if a few would make two of them equal."""
    found, digits = [written(value, scale) for value in values], 4
    while scale == "linear" and len(set(found)) < len(set(values)) and digits < 17:
        found, digits = [_short(value, digits) for value in values], digits + 1
    return found


def change(value: float, scale: Scale) -> str:
    """What an effect does: it adds, or on `ratio` it multiplies."""
    return ("+" if scale == "linear" and value > 0 else "") + written(value, scale)


def is_clock(days: float) -> bool:
    """Times of day and lengths of time are read as the first days of 1970."""
    return 0 <= days < 31


def moment(days: float, has_time: bool) -> str:
    """As a cell that reads back the same, to the second."""
    if is_clock(days):
        return clock(round(days * 86_400))
    time = f" {clock(floor(days % 1 * 86_400))}" if has_time else ""
    return f"{day}{time}" if (day := day_of(days)) else ""


def day_of(days: float) -> date | None:
    return _EPOCH + timedelta(floor(days)) if -719_162 <= days < 2_932_897 else None


def ticks(scale: Scale, low: float, high: float, most: int) -> dict[float, str]:
    """Round values from `low` to `high`, with their labels."""
    if scale in _CYCLE_TICKS:
        places = [float(at) for at in _CYCLE_TICKS[scale] if low <= at <= high]
    elif scale == "date" and (high - low < 3 or is_clock(high)):
        hours = _round(24 * low, 24 * high, most)
        return {
            at / 24: clock(round(60 * at) * 60 % (inf if is_clock(high) else 86_400))[:-3]
            for at in hours
            if at >= 0
        }
    elif scale == "date" and (years := _years(low, high, most)):
        return years
    elif scale in ("log", "ratio"):
        places = _round_logs(low, high, most)
    else:
        places = _round(low, high, most, least_step=scale == "date")
    return dict(zip(places, told_apart(places, scale), strict=True))


def _round(low: float, high: float, most: int, least_step: float = 0) -> list[float]:
    rough = (high - low) / most
    unit = 10.0 ** floor(log10(rough))
    step = max(least_step, next(unit * each for each in (1, 2, 5, 10, 20) if unit * each > rough))
    return [at * step for at in range(ceil(low / step), floor(high / step) + 1)]


def _round_logs(low: float, high: float, most: int) -> list[float]:
    low, high = max(low, -690), min(high, 690)
    if high <= low:
        return []
    if high - low < log(8):
        return [log(each) for each in _round(exp(low), exp(high), most)]
    powers = range(floor(low / log(10)), ceil(high / log(10)))
    places = [log(each) + power * log(10) for power in powers for each in (1, 2, 5)]
    if len(inside := [each for each in places if low <= each <= high]) <= most + 1:
        return inside
    return [each * log(10) for each in _round(low / log(10), high / log(10), most, 1)]


def _years(low: float, high: float, most: int) -> dict[float, str]:
    if high - low < 730 or not (day_of(low) and day_of(high)):
        return {}
    years = map(int, _round(1970 + low / 365.2425, 1970 + high / 365.2425, most, 1))
    return {(year - 1970) * 365.2425: str(year) for year in years}


def _short(value: float, digits: int) -> str:
    value = float(f"{value:.{digits}g}") + 0.0
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}".replace("-", "−")
    size, suffix = next((each for each in _SUFFIXES if abs(value) >= max(each[0], 1e4)), (1, ""))
    return f"{value / size:.15g}{suffix}".replace("-", "−")
