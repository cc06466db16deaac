"""The steps that gpu.py takes, each in a process of its own: one may hang or ruin its context."""
