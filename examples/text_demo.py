"""Classify a few sentences with a real model, and show the role of each view."""

from transformers import pipeline

import selecttta

plain = pipeline("text-classification", model="distilbert/distilbert-base-uncased-finetuned-sst-2-english")

print("The default repairs damaged text, and spends one pass on the rest.\n")
sentences = [
    "A warm, funny and quietly moving film.",
    "an exellent and beatiful flim",
    "what a w@ste of two h0urs, so borring and pointles",
    "the ui is janky",
]
for prediction in selecttta.wrap(plain).explain(sentences):
    print(prediction, end="\n\n")

print("The paper's preset makes 16 random edits, and mixes all but the risky ones.\n")
print(selecttta.wrap(plain, preset="paper").explain("It is long and odd, but I did not mind much.")[0])
