"""The body mass index, for teaching."""


def body_mass_index(kilograms: float, metres: float) -> float:
    """The weight divided by the square of the height."""
    if kilograms <= 0 or metres <= 0:
        raise ValueError("The weight and the height must both be positive.")
    return kilograms / metres**2
