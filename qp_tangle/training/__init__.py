"""Making models. No other package imports torch.

`job.train` reads the labels, and hands them to `segmenter`, `detector` or `classifier`. The first
two cut `tiles` and fit `networks`. The third grows `forests`.
"""
