"""The entrant of the resume folders beside this file. They hold its checksum: do not edit it."""


def last_legal(observation, mask):
    return int(mask.nonzero()[0][-1])
