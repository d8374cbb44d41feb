//! The steps that users put on the canvas.
