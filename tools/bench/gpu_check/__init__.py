"""The parts of gpu.py. `stages` lists the jobs, `runner` starts them, and `jobs` does them."""
