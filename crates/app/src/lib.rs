//! Penstock: a designer and a runner for data pipelines.
