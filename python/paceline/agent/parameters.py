"""Finds the trained parameters again in each step, since holding one, even weakly, stops `swap_tensors`."""

from __future__ import annotations

import weakref
from typing import Any, Iterator

import torch

from . import torch_compat
from .objects import attribute_reader, attributes_of, is_a
from .session import Session


class Place:
    """A layer and a name, or an optimizer and two indices."""

    def __init__(self, owner: Any, key: str | tuple[int, int]) -> None:
        self._owner, self._attributes_of, self._key = weakref.ref(owner), attribute_reader(owner), key

    def parameter(self) -> Any:
        """None if no tensor is there now."""
        owner, key = self._owner(), self._key
        if owner is None:
            return None
        try:
            if isinstance(key, str):
                found = self._attributes_of(owner)[torch_compat.PARAMETERS][key]
            else:
                group = list.__getitem__(self._attributes_of(owner)["param_groups"], key[0])
                found = list.__getitem__(dict.__getitem__(group, "params"), key[1])
        except (LookupError, TypeError):
            return None
        return found if type(found) is torch.nn.Parameter or is_a(found, torch.Tensor) else None


def _groups_of(optimizer: Any) -> list[Any]:
    groups = attributes_of(optimizer).get("param_groups")
    return groups if type(groups) is list else []


def _parameters_of(group: Any) -> list[Any]:
    parameters = dict.get(group, "params") if is_a(group, dict) else None
    return parameters if type(parameters) is list else []


def _places(session: Session) -> Iterator[Place]:
    for optimizer in session.optimizers.alive():
        for group, parameters in enumerate(map(_parameters_of, _groups_of(optimizer))):
            yield from (Place(optimizer, (group, index)) for index in range(len(parameters)))
    for module in session.ddp_modules.alive():
        for _, layer in torch_compat.named_layers(module):
            yield from (
                Place(torch_compat.untraced(layer), name) for name, _ in torch_compat.parameters_in(layer).items()
            )


def _is_trained(parameter: Any) -> bool:
    return parameter is not None and torch_compat.requires_grad(parameter) and torch_compat.is_leaf(parameter)


def trained_parameters(session: Session) -> list[tuple[Place, Any]]:
    found = [(place, place.parameter()) for place in _places(session)]
    # A layer's place wins over an optimizer's, which a framework may fill with copies later.
    return list({id(each[1]): each for each in found if _is_trained(each[1])}.values())
