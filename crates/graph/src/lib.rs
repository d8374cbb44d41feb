//! The graph document, and checking and planning a whole graph.
