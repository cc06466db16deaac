"""The models and operators that the jobs run."""
