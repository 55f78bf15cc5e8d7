apiVersion: v2
name: covey
description: One region of Covey's control plane, with optional agents
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
