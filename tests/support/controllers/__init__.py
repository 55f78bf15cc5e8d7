"""The controllers' decisions in memory, on a simulated clock."""
