"""Finds a node for each task that is wanted and has none, or says why there is no such node."""

from covey.controllers.scheduler.controller import Scheduler

__all__ = ["Scheduler"]
