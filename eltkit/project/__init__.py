"""Reads a project's files into frozen specs, each of which keeps its file and line. Start at `project.read_project`."""
