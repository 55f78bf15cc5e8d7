"""What users write, with each field's type, rule, description and effect on a running task."""
