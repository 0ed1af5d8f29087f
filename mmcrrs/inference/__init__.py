"""Running a saved model: checkpoints and ONNX files, on images and videos."""
