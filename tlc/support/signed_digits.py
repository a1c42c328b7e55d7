"""Integers as sums of signed powers of two: each digit is one input to an adder."""


def to_signed_digits(number: int) -> list[tuple[int, int]]:
    """Return the canonical signed-digit form as (sign, shift) pairs, least significant first."""
    digits = []
    while number:
        shift = (number & -number).bit_length() - 1
        sign = 2 - (number >> shift & 3)
        digits.append((sign, shift))
        number -= sign << shift
    return digits
