"""Counts a language model's tokens and its arithmetic, from shapes alone. docs/over-time.md has the formula."""

from __future__ import annotations

from typing import Any

import torch

from . import marks, torch_compat
from .objects import attributes_of, full_name_of, is_a
from .session import Session


def _tokens_in(value: Any) -> int:
    is_ids = type(value) is torch.Tensor and value.dtype in (torch.int64, torch.int32) and value.dim() == 2
    return int(torch.Tensor.numel(value)) if is_ids else 0


def _has_layer(layers: list[tuple[str, Any]], *words: str) -> bool:
    names = {full_name_of(type(layer)).rpartition(".")[2].lower() for _, layer in layers}
    return any(word in name for name in names for word in words)


def _flops_per_token(layers: list[tuple[str, Any]]) -> int | None:
    """None where a token does not pass each weight once: with experts, with two inputs, or with packed weights."""
    parts = {part for path, _ in layers for part in path.split(".")}
    if _has_layer(layers, "moe", "expert", "vision", "conv2d") or {"encoder", "decoder"} <= parts:
        return None
    # A table is only looked up, unless the output layer shares it.
    weights = {
        id(parameter): parameter
        for _, layer in layers
        if not is_a(layer, torch.nn.Embedding)
        for _, parameter in torch_compat.parameters_in(layer).items()
        if parameter is not None
    }.values()
    if not all(type(each) is torch.nn.Parameter and each.is_floating_point() for each in weights):
        return None
    return sum((6 if each.requires_grad else 4) * each.numel() for each in weights)


class Tokens:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._come_from_loader = False
        self._is_language_model: bool | None = None
        self._has_counted = False
        self.is_wanted = True

    def settle(self) -> None:
        """A job that has shown no tokens by now is not searched for them again."""
        self.is_wanted = self._has_counted

    def _mark(self, count: int) -> None:
        self._has_counted = True
        self._session.mark(marks.TOKENS, count)

    def count_batch(self, batch: object) -> None:
        fields: Any = batch if is_a(batch, dict) else attributes_of(batch).get("data")  # As in a BatchEncoding.
        if is_a(fields, dict) and (count := _tokens_in(dict.get(fields, "input_ids"))):
            self._come_from_loader = True
            self._mark(count)

    def count_input(self, module: object, inputs: tuple[object, ...]) -> None:
        """For the first module of a forward with gradients."""
        count = _tokens_in(inputs[0]) if inputs else 0
        if self._is_language_model is None and (count or self._come_from_loader):
            layers = list(torch_compat.named_layers(module))
            has_table = any(is_a(layer, torch.nn.Embedding) for _, layer in layers)
            self._is_language_model = has_table and _has_layer(layers, "attention", "transformer")
            if self._is_language_model and (flops := _flops_per_token(layers)):
                self._session.note({"flops_per_token": flops})
        if count and self._is_language_model and not self._come_from_loader:
            self._mark(count)
