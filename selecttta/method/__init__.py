"""The method itself, for any modality. Start with engine.py, which takes every input along one path:

first pass (adapter) -> gate -> copies (views) -> run in batches (adapter) -> register (heads)
-> judge -> roles -> mixing

What a wrapper then makes of the answer is in `selecttta.outcome`.
"""
