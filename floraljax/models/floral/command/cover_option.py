"""Cover as it is typed in an option."""

from floraljax.errors import InputError


def typed_cover(option: str, text: str | None) -> float | None:
    """Cover typed as 5% or as 0.05, as a proportion."""
    if text is None:
        return None
    try:
        return float(text.replace(",", ".").rstrip("% ")) / (100 if "%" in text else 1)
    except ValueError:
        raise InputError(f"Cannot read --{option} {text!r}. Write it like 5% or 0.05.") from None
