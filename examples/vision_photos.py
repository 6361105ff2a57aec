"""Classify a photo with a Hugging Face pipeline, and see the views behind the answer.

python examples/vision_photos.py [PHOTO]
"""

import sys

from PIL import Image
from transformers import pipeline

import selecttta

photo = sys.argv[1] if sys.argv[1:] else Image.effect_mandelbrot((320, 240), (-2, -1, 1, 1), 50)

classify = selecttta.wrap(pipeline("image-classification", model="microsoft/resnet-50"))
print(classify(photo, top_k=3))
print(classify.explain(photo)[0])
