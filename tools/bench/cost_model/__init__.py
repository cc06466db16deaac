"""The CUDA cost model beside published times."""
