"""Fine-tune a small encoder on each of the paper's seven tasks, for benchmarks/text/reproduce.py."""

from pathlib import Path

import torch
from tqdm import tqdm
from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_linear_schedule_with_warmup

from benchmarks.text.common import parser, read_split

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
EPOCHS = {"sst2": 2, "sst5": 2, "rte": 3, "mrpc": 2, "subj": 1, "trec_coarse": 2, "trec_fine": 5}
HELD_OUT = 400
"""The first training rows. No model sees them, so Partial-LR and `tune` can be fitted there."""
BATCH = 32


def finetune(data, task, folder):
    inputs, labels = (part[HELD_OUT:] for part in read_split(data, task, "train"))
    names = sorted({*read_split(data, task, "train")[1], *read_split(data, task)[1]})
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    model = AutoModelForSequenceClassification.from_pretrained(ENCODER, id2label=dict(enumerate(names)))
    model.base_model.embeddings.requires_grad_(False)
    rows = [
        {**tokenizer(**({"text": one} if isinstance(one, str) else one), truncation=True, max_length=128)}
        | {"labels": names.index(label)}
        for one, label in zip(inputs, labels, strict=True)
    ]
    batches = [batch for _ in range(EPOCHS[task]) for batch in batches_of_like_length(rows)]
    groups = [
        {"params": [weight for weight in model.base_model.parameters() if weight.requires_grad]},
        {"params": model.classifier.parameters(), "lr": 3e-3},
    ]
    optimizer = torch.optim.AdamW(groups, lr=1e-4, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 10, len(batches))
    model.train()
    for batch in tqdm(batches, desc=task, mininterval=20):
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(**tokenizer.pad(batch, return_tensors="pt")).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)


def batches_of_like_length(rows):
    jitter = torch.rand(len(rows)) * 4
    order = (torch.tensor([len(row["input_ids"]) for row in rows]) + jitter).argsort().split(BATCH)
    return [[rows[index] for index in order[place]] for place in torch.randperm(len(order))]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--models", type=Path, default=Path("out/models"))
    arguments = options.parse_args()
    for task in EPOCHS:
        if not (arguments.models / task / "model.safetensors").exists():
            finetune(arguments.data, task, arguments.models / task)
