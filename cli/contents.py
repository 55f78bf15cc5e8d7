"""`covey secret` and `covey config`."""

from cyclopts import App

secret = App(name="secret")
config = App(name="config")
