"""Accuracy of a cased classifier on questions that have lost their case.

The classifier is the first layers of bert-base-cased, frozen, under a linear head that is fitted on TREC.
"""

import torch
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel, AutoTokenizer

import selecttta
from benchmarks.text.common import parser, read_split
from selecttta.io import format_table

ENCODER, LAYERS, TRAINED_ON = "google-bert/bert-base-cased", 2, 1500
STATES = {"as written": str, "lower case": str.lower, "capitals": str.upper, "headline": str.title}


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = AutoModel.from_pretrained(ENCODER, num_hidden_layers=LAYERS)
        self.head = torch.nn.Identity()

    def forward(self, **inputs):
        mask = inputs["attention_mask"][..., None]
        return self.head((self.encoder(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1))


def main():
    options = parser(__doc__).parse_args()
    model, tokenizer = Classifier(), AutoTokenizer.from_pretrained(ENCODER)
    texts, labels = (each[:TRAINED_ON] for each in read_split(options.data, "trec_coarse", "train"))
    features = selecttta.wrap(model, tokenizer=tokenizer, n_views=0)(texts)
    fitted = LogisticRegression(max_iter=500).fit(features.numpy(), labels)
    model.head = torch.nn.Linear(*fitted.coef_.T.shape)
    model.head.load_state_dict(
        {"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)}
    )
    wrapped = selecttta.wrap(model, tokenizer=tokenizer, labels=list(fitted.classes_), views="case")
    texts, labels = read_split(options.data, "trec_coarse")
    rows = [["text", "one pass", "wrapped", "change", "fixed / broken", "passes"]]
    for state, change in STATES.items():
        report = selecttta.evaluate(list(map(change, texts)), targets=labels, model=wrapped, methods=[])
        before, after = report["single"], report["selecttta"]
        accuracies = (report.shown(each["accuracy"]) for each in (before, after))
        counts = f"{after['fixed']} / {after['broken']}", f"{after['passes']:.2f}"
        rows.append([state, *accuracies, report.shown_change(report.results[1].change), *counts])
    print(format_table(rows))


if __name__ == "__main__":
    main()
