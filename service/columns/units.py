"""What may stand around a numeral: signs, currencies, units, and K for thousands."""

import re
from functools import lru_cache
from typing import NamedTuple

_CURRENCY = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NOK|SEK|DKK|PLN|kr\.?|Rs\.?|zł|Kč"
)
# After a space any word is a unit. With none, 2A and 3D are more likely labels.
_JOINED = (
    r"[mµuk]?g|lbs?|oz|[kcmµun]?m[23²³]?|mi|ft[2²]?|in|sqft|sqm|ha|[mcd]?l|[mcd]?L|cc|[mµun]?s|min|hr?s?"
    r"|days?|yrs?|b?hp|k?Wh?|k?V|mAh|[kMG]?Hz|[kKMGT]i?B|k?cal|k?J"
    r"|mph|kph|km/h|rpm|psi|bar|px|°[CF]?|[元円원]"
)
_AFFIXES = re.compile(
    rf"(?P<limit>[<>≤≥]=?)? ?(?P<open>[-+(]?) ?(?P<prefix>{_CURRENCY})? ?(?P<sign>[-+(]?)#[.,]?"
    r"(?P<scale>[kKMB]|bn)??(?P<close>[-)]?)"
    rf"(?: ?(?P<joined>%|{_CURRENCY}|(?<![kKMBn])(?:{_JOINED}))"
    r"| (?P<word>[^\W\d_][\w/²³°.]{0,15}))?"
    r"(?P<last>[-)]?)"
)
_POWERS = {None: 0, "k": 3, "K": 3, "M": 6, "B": 9, "bn": 9}
_PLAIN_SIGNS = str.maketrans("−–\u00a0\u202f\u2009", "--   ")


class Affixes(NamedTuple):
    sign: str = ""
    # Appended to the numeral, such as e-2 for a percentage.
    exponent: str = ""
    unit: str | None = None
    # As in <0.5, which is a limit and not a value.
    is_limit: bool = False


@lru_cache(maxsize=1024)
def affixes_of(around: str) -> Affixes | None:
    """`around` is a cell with # in place of its numeral. None if that is no number."""
    found = _AFFIXES.fullmatch(" ".join(around.translate(_PLAIN_SIGNS).split()))
    if found is None:
        return None
    signs = "".join(found.group("open", "sign", "close", "last"))
    units = [unit for unit in found.group("prefix", "joined", "word") if unit]
    if signs not in ("", "+", "-", "()") or len(units) > 1:
        return None
    unit = units[0] if units else None
    power = _POWERS[found["scale"]] - 2 * (unit == "%")
    sign, exponent = "-" * (signs in ("-", "()")), f"e{power}" * bool(power)
    return Affixes(sign, exponent, unit, bool(found["limit"]))


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def is_known(unit: str) -> bool:
    return unit == "%" or is_currency(unit) or bool(re.fullmatch(_JOINED, unit))


def unit_key(unit: str) -> str:
    """Equal for kg and KG, and for year and years; but mW is not MW, nor ms m."""
    key = unit.rstrip(".")
    key = key.removesuffix("s") if len(key) > 2 else key
    return key if len(key) <= 3 and key[:1] in "mM" else key.casefold()
