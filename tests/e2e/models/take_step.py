"""Takes one step of training, in a process that holds little else.

It reads a pickle of a library, an entry, inputs and names of variables. It writes a pickle of the
bytes resident before the library was loaded and at the peak, the loss, and those variables.
"""

import pickle
import sys

import salicon
from bench.resident import resident_bytes

library, entry, inputs, names = pickle.load(sys.stdin.buffer)
_, before = resident_bytes()
with salicon.load(library, threads=2) as model:
    loss = model.run(inputs, entry=entry)[0]
    peak, _ = resident_bytes()
    variables = [model.read_variable(name) for name in names]
pickle.dump((before, peak, loss, variables), sys.stdout.buffer)
