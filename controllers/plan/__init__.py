"""What an apply would do, found by running the controllers' own decisions on a copy of the view."""

from covey.controllers.plan.planner import Limits, copy_of, forecast

__all__ = ["Limits", "copy_of", "forecast"]
