//! Runs graphs, programs, previews and tests, and publishes their outputs.
