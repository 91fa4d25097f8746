"""Hosts a group of Python environments for a rollq worker. docs/host-protocol.md says how."""
