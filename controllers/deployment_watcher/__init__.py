"""The deployment watcher: takes rollouts to their end, in this region and across regions."""

from covey.controllers.deployment_watcher.controller import DeploymentWatcher

__all__ = ["DeploymentWatcher"]
