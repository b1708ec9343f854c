"""The run around any learning algorithm. Each file imports only those above it.

request.py       what the user asked for, from keywords, a preset and a config file
kinds.py         what differs between kinds of run: their settings, their network, a warm start
folder.py        a run's folder: its checkpoints, its lock and its TensorBoard log
start.py         settles all that once, before anything is written
trainer.py       what the loop asks of a trainer
curve.py         the evaluations during a run, and their plot
run.py           the loop: learn, save, evaluate, and stop on a signal
torch_trainer.py, selfplay_trainer.py, maskable_ppo.py, processes.py    these alone import torch
jax_kind.py, jax_trainer.py                                              these alone import JAX
api.py           `selfplay` and `train`

To follow a run, read `selfplay` in api.py, `run` in run.py, selfplay_trainer.py, and then
`Learner.learn` in algorithms/learner.py. A rank is one of a run's processes, of which there is
usually one. The writer is the rank that saves, evaluates and reports.
"""
