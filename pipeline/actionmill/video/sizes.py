"""Frame sizes that the cache's codec can hold."""


def even(length: float) -> int:
    """The nearest positive even number: chroma planes are half as large as the frame."""
    return max(2, 2 * round(length / 2))
