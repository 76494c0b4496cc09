"""Datasets, queues, pipelines, tasks and sessions."""
