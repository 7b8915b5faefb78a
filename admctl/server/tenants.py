"""The names of the latest tenants. The engine knows only their numbers; operators want names."""

from collections import OrderedDict

from admctl.config import MAX_NAME_LENGTH
from admctl.events import tenant_id

_MOST_KEPT = 1 << 16

_names: OrderedDict[int, str] = OrderedDict()


def number_of(name: str) -> int:
    number = tenant_id(name)
    if number and number not in _names:
        _names[number] = name[:MAX_NAME_LENGTH]
        if len(_names) > _MOST_KEPT:
            _names.popitem(last=False)
    return number


def name_of(number: int) -> str:
    return _names.get(number) or (f"{number:#x}" if number else "")
