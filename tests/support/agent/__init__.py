"""An agent's supervisor and drivers, without a control plane."""
