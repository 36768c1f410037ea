"""Finds the trained parameters again in each step, since holding one, even weakly, stops `swap_tensors`."""

from __future__ import annotations

import weakref
from typing import Any, Iterator

import torch

from . import torch_compat
from .objects import attributes_of, is_a
from .session import Session


class Place:
    """A layer and a name, or an optimizer and two indices."""

    def __init__(self, owner: Any, key: str | tuple[int, int]) -> None:
        self._owner, self._key = weakref.ref(owner), key

    def parameter(self) -> Any:
        """None if nothing there is trained now."""
        owner, key = self._owner(), self._key
        try:
            if isinstance(key, str):
                found = torch_compat.parameters_in(owner)[key]
            else:
                found = _groups_of(owner)[key[0]][key[1]]
        except LookupError:
            return None
        is_trained = is_a(found, torch.Tensor) and torch_compat.requires_grad(found) and torch_compat.is_leaf(found)
        return found if is_trained else None


def _groups_of(optimizer: Any) -> list[Any]:
    groups = attributes_of(optimizer).get("param_groups")
    lists = [dict.get(group, "params") for group in groups if is_a(group, dict)] if type(groups) is list else []
    return [parameters for parameters in lists if type(parameters) is list]


def _places(session: Session) -> Iterator[Place]:
    for optimizer in session.optimizers.alive():
        for group, parameters in enumerate(_groups_of(optimizer)):
            yield from (Place(optimizer, (group, index)) for index in range(len(parameters)))
    for module in session.ddp_modules.alive():
        for _, layer in torch_compat.named_layers(module):
            yield from (Place(layer, name) for name, _ in torch_compat.parameters_in(layer).items())


def trained_parameters(session: Session) -> list[tuple[Place, Any]]:
    found = [(place, place.parameter()) for place in _places(session)]
    # A layer's place wins over an optimizer's, which a framework may fill with copies later.
    return list({id(each[1]): each for each in found if each[1] is not None}.values())
