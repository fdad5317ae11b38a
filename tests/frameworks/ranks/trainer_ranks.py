"""Fine-tunes a Llama with Transformers' Trainer. With the argument `fsdp` it is sharded."""

import sys

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

config = LlamaConfig(
    hidden_size=512, intermediate_size=2048, num_hidden_layers=4, num_attention_heads=8,
    vocab_size=4096,
)  # fmt: skip
arguments = TrainingArguments(
    "checkpoints",
    per_device_train_batch_size=2,
    max_steps=50,
    logging_steps=1,
    eval_strategy="steps",
    eval_steps=2,
    bf16=True,
    report_to=[],
    **({"fsdp": True, "fsdp_config": {"version": 2}} if "fsdp" in sys.argv else {}),
)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(4096, (256, 128))]
model = AutoModelForCausalLM.from_config(config)
print("weights", 4 * model.num_parameters(), flush=True)
Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:20]).train()
