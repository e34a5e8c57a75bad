"""Caches for what moto works out again on every call, although it never changes."""

from functools import cache
from typing import Any

from moto.core import responses
from moto.core.serialize import XFormedAttributePicker

_find_keys = XFormedAttributePicker.get_possible_keys
_keys: dict[tuple[type, str, Any], list[str]] = {}


def _possible_keys(picker: Any, context: Any) -> list[str]:
    """The attributes in which a model may hold a field of the reply."""
    field = (type(context.obj), context.key, context.shape)
    if field not in _keys:
        _keys[field] = list(dict.fromkeys(_find_keys(picker, context)))
    return _keys[field]


def install() -> None:
    # It inspects a class of some thousand methods.
    responses.method_names_from_class = cache(responses.method_names_from_class)
    XFormedAttributePicker.get_possible_keys = _possible_keys
