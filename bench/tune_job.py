"""Two jobs of bench/tune, each with a tiny GPT-2. Usage: trainer|lightning

The Trainer's samples come from slow storage. Lightning's epochs are short, and each worker takes long to open the data.
"""

from __future__ import annotations

import sys
import time
from typing import Any

import torch
from torch.utils.data import DataLoader
from transformers import GPT2Config, GPT2LMHeadModel

BATCH = 8


class Tokens:
    def __init__(self, batches: int, opening_seconds: float, sample_seconds: float) -> None:
        self._rows = torch.randint(256, (batches * BATCH, 32), generator=torch.Generator().manual_seed(0))
        self._opening_seconds, self._sample_seconds = opening_seconds, sample_seconds

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        time.sleep(self._opening_seconds + self._sample_seconds)
        self._opening_seconds = 0
        return {"input_ids": self._rows[index], "labels": self._rows[index]}


def under_trainer(model: Any) -> None:
    from transformers import Trainer, TrainingArguments

    arguments = TrainingArguments("output", use_cpu=True, report_to="none", per_device_train_batch_size=BATCH)
    Trainer(model, arguments, train_dataset=Tokens(2000, 0, 0.012)).train()


def under_lightning(model: Any) -> None:
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def training_step(self, batch: Any) -> Any:
            return self.model(**batch).loss

        def configure_optimizers(self) -> Any:
            return torch.optim.AdamW(self.parameters())

    trainer = lightning.Trainer(accelerator="cpu", max_epochs=10000, logger=False, enable_checkpointing=False)
    trainer.fit(Module(), DataLoader(Tokens(12, 0.4, 0), BATCH, shuffle=True, num_workers=2))


if __name__ == "__main__":
    torch.manual_seed(0)
    network = GPT2LMHeadModel(GPT2Config(vocab_size=256, n_positions=32, n_embd=64, n_layer=2, n_head=2))
    {"trainer": under_trainer, "lightning": under_lightning}[sys.argv[1]](network)
