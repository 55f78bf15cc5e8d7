"""The dispatcher: the control plane's end of every agent's session."""
