"""What an apply would do, found by running the controllers' own decisions on a copy of the view."""

from .forecasting import copy_of, forecast

__all__ = ["copy_of", "forecast"]
