"""One module for each part of the site."""

from flask import abort, request


def number(name: str) -> int | None:
    """A query argument as a whole number, or None if it is absent."""
    if not (given := request.args.get(name)):
        return None
    if not (given.isascii() and given.isdigit() and len(given) <= 15):
        abort(400, f"{name} must be a whole number.")
    return int(given)


def text(name: str) -> str | None:
    return request.args.get(name, "").strip() or None
