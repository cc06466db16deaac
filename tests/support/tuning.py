"""Pins a model's kernels through a tuning file, so that a test can reach any candidate."""

import json
import re

from support.compiler import saliconc, to_file


def listed_groups(model, folder, *flags):
    """The tuning file's path, and its contents with nothing timed."""
    path = folder / "tuning.json"
    saliconc("tune", to_file(model, folder), "-o", path, "--budget=0", *flags)
    return path, json.loads(path.read_text())


def pinned(model, folder, patterns, *flags):
    """The flags, with a `--tuning` by which each named node takes its first matching candidate."""
    path, tuning = listed_groups(model, folder, *flags)
    for node, pattern in patterns.items():
        (group,) = (each for each in tuning["groups"] if f"'{node}'" in each["nodes"])
        kernels = [each["kernel"] for each in group["candidates"]]
        matches = [kernel for kernel in kernels if re.search(pattern, kernel)]
        assert matches, f"no candidate of {node} is like {pattern}: {kernels}"
        group["kernel"] = matches[0]
    path.write_text(json.dumps(tuning))
    return (*flags, f"--tuning={path}", "--no-size-classes")


def pinned_at_random(model, folder, prefix, random, *flags):
    """The same, with any candidate that starts with `prefix` for each group that has one."""
    path, tuning = listed_groups(model, folder, *flags)
    for group in tuning["groups"]:
        kernels = [each["kernel"] for each in group["candidates"]]
        if matches := [kernel for kernel in kernels if kernel.startswith(prefix)]:
            group["kernel"] = str(random.choice(matches))
    path.write_text(json.dumps(tuning))
    return (*flags, f"--tuning={path}", "--no-size-classes")
