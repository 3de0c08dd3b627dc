"""Option values as people type or paste them. Each parser raises ValueError with the fix."""

from __future__ import annotations

import re


def parse_numbers(text: str) -> tuple[float, ...]:
    """`1,2`, `1 2`, `[1, 2]` or `(1; 2)`."""
    words = re.split(r"\s*[,;]\s*|\s+", text.strip().strip("[]()").strip().rstrip(","))
    try:
        return tuple(float(word.replace("\N{MINUS SIGN}", "-")) for word in words)
    except ValueError:
        raise ValueError(f"{text!r} is not a list of numbers with commas between them") from None


def parse_names(text: str) -> tuple[str, ...]:
    """Only commas separate names, since a name may hold spaces."""
    return tuple(name.strip().strip("'\"") for name in text.strip().strip("[]").split(","))


def parse_columns(text: str) -> int | tuple[str, ...]:
    return int(text) if text.strip().isdecimal() else parse_names(text)


def parse_factor(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    try:
        return float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{text!r} is not a factor such as 0.5 or 1/255") from None


def parse_size(text: str) -> int:
    """Bytes. K, M, G and T are powers of 1000, with or without B; KiB and so on are powers of 1024."""
    match = re.fullmatch(r"\s*(\d{1,18}\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", text, re.IGNORECASE)
    if not match:
        raise ValueError(f"{text!r} is not a size such as 500M or 2GiB")
    power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
    return round(float(match[1]) * (1024 if match[3] else 1000) ** power)
