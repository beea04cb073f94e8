"""Prints all that users can rely on in the Tickwheel that it runs under, whose node is running.

`offers` are sentences, which must stay true. `demands` are lists, which must not grow: what a
caller has to give, and what it has to be able to read.
"""

import json
from collections import defaultdict

from surface import command_line, node, openapi, python, stored_and_sent


class Surface:
    def __init__(self):
        self.offers, self.demands = set(), defaultdict(set)

    def offer(self, sentence):
        self.offers.add(sentence)

    def demand(self, heading, items):
        self.demands[heading].update(items)


surface = Surface()
for part in (command_line, node, openapi, python, stored_and_sent):
    part.describe(surface)
print(json.dumps(vars(surface), default=sorted))
