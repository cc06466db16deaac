"""Floors: times that kernels cannot beat on a GPU. docs/cuda.md gives the method."""
